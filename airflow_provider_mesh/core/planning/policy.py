"""The rules by which a change is refused. A rule returns its refusal, or an empty string if it has none."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.checks.types.binder import QueryBinder
from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.time.spans import Span, instant
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.model import column_policy
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.views import taken_names, views_of
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.lexer import lexer_for
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run, Snapshots, TableState
from airflow_provider_mesh.core.state.store import Store
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff

MAX_INTERVALS = 2_000_000


class TableCheck(NamedTuple):
    """What a change would do to a model's table in prod."""

    refusal: str = ""
    notes: Sequence[str] = ()
    altered: sql.Columns | None = None
    """The query's columns, if the table is kept and they differ from its own."""


def past_a_limit(model: Model, wanted: Span, longest_name: int | None) -> str:
    """Refuses a model whose name the warehouse would cut, or that would have too many intervals."""
    if longest_name and any(len(part.encode()) > longest_name for part in names.split(model.name)):
        return f"this warehouse would cut the name {model.name}. Keep each part within {longest_name} bytes."
    if not model.windowed or (count := (wanted.end - wanted.start) // model.unit.shortest) <= MAX_INTERVALS:
        return ""
    return (
        f"{model.name} would have {count:,} intervals from {instant(wanted.start).date()}, and the limit is "
        f"{MAX_INTERVALS:,}. Give it a later start, or a larger interval_unit."
    )


def moved_start(graph: ModelGraph, name: str, base: Snapshots, wanted: Span) -> str:
    """Refuses an earlier start for a model that takes each interval once, oldest first."""
    model, loaded = graph.model(name), graph.table_state(name).loaded
    is_moved = model.start != graph.state.model(base[name].definition).start
    if model.can_replay or not (model.windowed and is_moved and loaded) or wanted.start >= loaded[0].start:
        return ""
    rebuild = "" if model.keeps_history else " To build it again from the new start, also give it a new stamp."
    return (
        f"{name} takes each interval once, oldest first, so it cannot load {Span(wanted.start, loaded[0].start)} "
        f"after later ones. Keep its start at '{instant(loaded[0].start):%Y-%m-%d %H:%M}'.{rebuild}"
    )


def reads_removed_model(graph: ModelGraph, name: str, base: Snapshots) -> str:
    """Refuses a model whose query or audits read a model that the plan removes."""
    model = graph.model(name)
    for parent in reversed((*model.parents, *(table for audit in model.audits for table in audit.reads))):
        is_removed = parent in base and parent not in graph.snapshots
        if is_removed and not graph.state.model(base[parent].definition).kind.is_external:
            reader = name if parent in model.parents else f"an audit of {name}"
            return f"{reader} reads {parent}, which this plan removes. Restore it, or edit the reader."
    return ""


def check_table(graph: ModelGraph, run: Run, name: str, binder: QueryBinder) -> TableCheck:
    """Refuses a change that would lose a model's history, or that does not fit the table which it keeps."""
    model, version, state = graph.model(name), graph.version(name), graph.state
    if not (live := state.published(PROD).get(name)):
        return TableCheck(_returns_without_history(graph, run, name))
    if not (table := state.table_state(name, live.version)).created:
        return TableCheck()
    old, is_allowed = state.model(live.definition), name in run.allow_destructive
    if version.id != live.version and not version.preview_of:
        return TableCheck("" if version.was_live or is_allowed else _rebuild_loses_history(old, model))
    if not model.kind.stores_rows:
        return TableCheck()
    stored, notes = binder.warehouse.columns(names.table(names.physical(name, live.version))), []
    if (mismatch := _mismatch(old, model, stored, table)) and not is_allowed:
        problem = f"{name} keeps its table, and {mismatch}, so rows could be doubled, left out or deleted."
        if model.on_destructive_change == "error":
            return TableCheck(
                f"{problem} Give the model a new name, or if that is meant, "
                f"give `mesh plan` or `mesh rollback` the option --allow-destructive-model {name}"
            )
        if model.on_destructive_change == "warn":
            notes.append(problem)
    if name not in binder.found:
        return TableCheck(notes=notes)
    columns = binder.found[name]
    diff = column_policy.without_ignored(SchemaDiff.between(stored, columns, binder.warehouse.dialect), model)
    refusal = column_policy.refusal(
        diff, model, allow_destructive=is_allowed, allow_additive=name in run.allow_additive
    )
    if diff.added or diff.losses():
        return TableCheck(refusal, [*notes, *column_policy.warnings(diff, model)], columns)
    return TableCheck(refusal, notes)


def _rebuild_loses_history(old: Model, new: Model) -> str:
    is_same_kind = old.kind.name == new.kind.name
    loses_history = old.keeps_history or (old.forward_only and old.kind.stores_rows and not is_same_kind)
    if not loses_history or new.on_destructive_change != "error":
        return ""
    return (
        f"this would rebuild {new.name} from nothing and lose its history. "
        f"If that is meant, give `mesh plan` the option --allow-destructive-model {new.name}"
        + (". To keep its rows, give it --forward-only." if is_same_kind else "")
    )


def _returns_without_history(graph: ModelGraph, run: Run, name: str) -> str:
    """Refuses a model with history that was removed, and comes back with another query."""
    state = graph.state
    versions = state.versions.within(name).values()
    earlier = [version for version in versions if version.was_live and state.model(version.definition).has_history]
    if not earlier or graph.version(name).was_live or name in run.allow_destructive:
        return ""
    return (
        f"{name} was published before, and this would start it again without its history in {earlier[-1].table}. "
        "To keep that, plan its earlier query first, and then edit it. "
        f"If starting again is meant, give `mesh plan` the option --allow-destructive-model {name}"
    )


def name_conflicts(graph: ModelGraph, run: Run, binder: QueryBinder, store: Store) -> dict[str, str]:
    """Refuses the models whose views would replace another project's, or an object that was not made here."""
    taken = taken_names(graph, binder.schemas, views_of(graph, include_unmodified=run.include_unmodified))
    if not taken:
        return {}
    keys = {name: names.published(name, run.environment) for name in taken}
    others = store.views_of_other_projects(run.environment)
    refused = {
        name: f"{keys[name]} belongs to the project '{others[name]}'. Rename this model, "
        f"or if this is that project, keep its name in the config: project: {others[name]}"
        for name in taken
        if name in others
    }
    for name in taken.keys() - refused.keys():
        model = graph.model(name)
        if not run.take_over:
            refused[name] = (
                f"the {taken[name].lower()} {keys[name]} exists and was not made here, so it is not replaced. "
                f"To move it aside to {names.moved_aside(keys[name])}, run: mesh plan --take-over"
            )
        elif model.has_history and name in binder.found and (refusal := _cannot_take_over(graph, run, name, binder)):
            refused[name] = f"{model.at}: {refusal}"
    return dict(sorted(refused.items()))


def _cannot_take_over(graph: ModelGraph, run: Run, name: str, binder: QueryBinder) -> str:
    """Refuses to start a model from another tool's table if their columns do not fit."""
    model, theirs = graph.model(name), binder.warehouse.columns(names.table(graph.version(name).copy_of or name))
    diff = SchemaDiff.between(theirs, binder.found[name], binder.warehouse.dialect)
    if diff.added.keys() & set(model.kind.validity):
        return (
            f"the table to take over has no {' and '.join(model.kind.validity)}. "
            "Name its own columns with valid_from_name and valid_to_name."
        )
    dropping = column_policy.without_ignored(SchemaDiff(diff.added, diff.dropped, {}), model)
    return column_policy.refusal(dropping, model, allow_destructive=name in run.allow_destructive, allow_additive=True)


def removal_notes(graph: ModelGraph, run: Run, project: Project) -> list[str]:
    """Returns notes on the models that have lost their files, or whose history a removal leaves behind."""
    orphans = sorted(graph.snapshots.keys() - project.models.keys() - project.problems.keys())
    if orphans and run.policy is Policy.AUTOMATIC:
        return [f"Without a file, and kept until `mesh plan` removes them: {', '.join(orphans)}."]
    live = graph.state.published(run.environment)
    return [
        f"The history of {name} stays in {names.physical(name, live[name].version)}, which no view will show."
        for name in sorted(live.keys() - graph.snapshots.keys())
        if run.environment == PROD and graph.state.model(live[name].definition).has_history
    ]


def _mismatch(old: Model, new: Model, stored_columns: Iterable[str], table: TableState) -> str:
    """Returns why the new definition cannot tell which of the stored rows a batch replaces. Empty if it can."""
    if old.kind.time and new.kind.time:
        before, after = (f"{time.name} ('{time.format}')" for time in (old.kind.time, new.kind.time))
        return "" if before == after else f"its time column changes from {before} to {after}"
    old_key, new_key = _identity(old), _identity(new)
    # Rows that differ by a key also differ by a longer one, if they have its columns.
    is_longer = old_key and old_key < new_key and new_key - old_key <= set(map(str.lower, stored_columns))
    if old_key != new_key and not is_longer:
        what = "key" if new.kind.unique_by else "partitioning"
        return f"its {what} changes from ({', '.join(old.kind.identity)}) to ({', '.join(new.kind.identity)})"
    if new.windowed and old.unit != new.unit and table.loaded and new.unit.floor(table.end) != table.end:
        return f"it is loaded up to {instant(table.end):%Y-%m-%d %H:%M}, in the middle of one of its new intervals"
    return ""


def _identity(model: Model) -> set[str]:
    parts = map(lexer_for(model.dialect).normalize, model.kind.identity)
    return {re.sub(r"""["`]""", "", part).lower() for part in parts}
