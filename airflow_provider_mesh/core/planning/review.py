"""Finds, before anything is built, the changes that cannot work or may not be made."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.linter import lint, unknown_rules
from airflow_provider_mesh.core.checks.rules import Level
from airflow_provider_mesh.core.checks.types.binder import QueryBinder, changed_since
from airflow_provider_mesh.core.checks.types.typecheck import check_types
from airflow_provider_mesh.core.checks.unit.cases import find_cases, models_mentioned
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, instant
from airflow_provider_mesh.core.loaders.sqlmesh.project import Project
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds import Unmanaged
from airflow_provider_mesh.core.model.kinds.scd2 import Scd2
from airflow_provider_mesh.core.planning.inputs import EVERYTHING
from airflow_provider_mesh.core.planning.kept_rows import misfit
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.planning.run_graph import RunGraph
from airflow_provider_mesh.core.planning.staleness import RowChanges, mark_readers
from airflow_provider_mesh.core.render.columns import SchemaDiff
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run, Snapshots, TableState

MAX_INTERVALS = 2_000_000


@dataclass
class Review:
    refused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """The notes that are diagnostics, by model."""
    altered: dict[str, sql.Columns] = field(default_factory=dict)
    """The tables that are kept and whose columns change, with the columns that their queries give."""

    def refuse(self, name: str, message: str) -> None:
        self.refused[name] = f"{self.refused[name]}\n{message}" if name in self.refused else message

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        for one in diagnostics:
            if one.level is Level.ERROR:
                self.refuse(one.model, str(one))
            else:
                self.notes.append(str(one))
                self.warnings.setdefault(one.model, []).append(str(one))


def review(graph: ModelGraph, run: Run, project: Project | None, request: Request) -> Review:
    found = Review()
    base = graph.state.snapshots(run.base) or graph.state.published(PROD)
    changed = changed_since(base, graph.snapshots)
    edited = {
        name
        for name in graph.snapshots.keys() & base.keys()
        if graph.snapshots[name].definition != base[name].definition
    }
    # An ordinary tick pays for no check, and a hotfix is not held up by a model that it leaves alone.
    checked = edited.union(changed) if request.dag or request.take or not project else set(graph.snapshots)
    binder = QueryBinder(graph, run.now).bind(changed, unchanged=checked if project else ())
    try:
        _check(binder, base, checked, project, request, found)
    except MeshError as error:
        # The linter's settings are wrong. What is published goes on running.
        found.refused |= dict.fromkeys(checked, str(error))
    for name in sorted({*changed, *run.allow_destructive, *run.allow_additive}):
        if refusal := _review_table(graph, run, name, binder, found):
            found.refuse(name, f"{graph.model(name).at}: {refusal}")
    for name in graph.snapshots:
        model = graph.model(name)
        if name in checked and (refusal := _past_a_limit(model, run.wanted[name], graph.warehouse.longest_name)):
            found.refuse(name, f"{model.at}: {refusal}")
        if name in edited and (refusal := _moved_start(graph, name, base, run.wanted[name])):
            found.refuse(name, f"{model.at}: {refusal}")
        if name in checked and model.lookback and model.windowed and not model.can_replay:
            found.notes.append(f"{name} builds on its stored rows, so it takes each interval once and has no lookback.")
        for parent in (*model.parents, *(table for audit in model.audits for table in audit.reads)):
            if (
                parent in base
                and parent not in graph.snapshots
                and graph.state.model(base[parent].definition).kind.name != "EXTERNAL"
            ):
                reader = name if parent in model.parents else f"an audit of {name}"
                found.refused[name] = (
                    f"{model.at}: {reader} reads {parent}, which this plan removes. Restore it, or edit the reader."
                )
    found.refused |= _name_conflicts(graph, run, binder)
    if project:
        found.refused |= {name: str(error) for name, error in project.problems.items()}
        found.notes += _notes(graph, run, project)
    return found


def reading_notes(graph: RunGraph, edited: Iterable[str]) -> list[str]:
    """Tells where the way in which a model reads its parents is costly, or makes a narrowed preview partial."""
    notes = [
        f"{name} redoes all of its intervals whenever {parent} changes, as its time filter cannot be followed there. "
        "Comparing a column of that table with @start_* and @end_* would avoid that."
        for name in edited
        if graph.model(name).windowed and graph.version(name).analysed == graph.snapshots[name].fingerprint
        for parent, read in graph.version(name).upstream.items()
        if EVERYTHING in read.reads and not graph.model(parent).kind.replaces_table
    ]
    for name in graph.order if graph.run.narrowed_to and graph.environment != PROD else ():
        model, version = graph.model(name), graph.version(name)
        is_unbounded = any(
            read.back is None or read.how in ("everything", "unseen")
            for parent, each in version.upstream.items()
            if graph.may_write(parent) and graph.model(parent).windowed
            for read in each.reads
        )
        if model.windowed and graph.may_write(name) and not version.copy_of and (model.order_matters or is_unbounded):
            notes.append(f"{name} depends on intervals before the window, so its preview is partial.")
    return notes


def views_of(graph: ModelGraph, *, include_unmodified: bool) -> list[str]:
    """The models that have a view in the catalog's environment."""
    prod = graph.state.published(PROD)
    shows_all = include_unmodified or graph.environment == PROD
    shown = [name for name, snapshot in graph.snapshots.items() if shows_all or snapshot != prod.get(name)]
    return sorted(name for name in shown if graph.model(name).kind.has_relation)


def taken_names(graph: ModelGraph, views: list[str]) -> dict[str, str]:
    """TABLE or VIEW, for each of these models whose view's name belongs to something that we did not create."""
    ours = set(graph.state.environment(graph.environment).views)
    keys = {name: names.published(name, graph.environment) for name in views if name not in ours}
    existing = graph.warehouse.existing(keys.values())
    return {n: existing[key] for n, key in keys.items() if key in existing and not graph.warehouse.is_stray_view(key)}


def _check(
    binder: QueryBinder, base: Snapshots, checked: set[str], project: Project | None, request: Request, found: Review
) -> None:
    levels = Levels(binder.session.config)
    found.add(check_types(binder, base, levels))
    if not project or not (with_files := checked & project.models.keys()):
        return
    found.add(unknown_rules(project, with_files, levels))
    if request.run_linter:
        found.add(lint(project, with_files, levels))
    if request.run_tests:
        _run_tests(project, with_files, found)


def _run_tests(project: Project, checked: set[str], found: Review) -> None:
    suite = find_cases(project)
    for path, error in suite.problems.items():
        for name in sorted(checked & models_mentioned(project, path)) or [path]:
            found.refuse(name, str(error))
    if cases := [case for case in suite.cases if case.model in checked or case.model not in project.models]:
        from airflow_provider_mesh.core.checks.unit.runner import run_cases

        for result in run_cases(project, cases):
            if result.failure:
                found.refuse(result.case.model, str(result))
            elif result.skipped:
                found.notes.append(str(result))


def _past_a_limit(model: Model, wanted: Span, longest_name: int | None) -> str:
    if longest_name and any(len(part.encode()) > longest_name for part in names.split(model.name)):
        return f"this warehouse would cut the name {model.name}. Keep each part within {longest_name} bytes."
    if not model.windowed or (count := (wanted.end - wanted.start) // model.unit.shortest) <= MAX_INTERVALS:
        return ""
    return (
        f"{model.name} would have {count:,} intervals from {instant(wanted.start).date()}, and the limit is "
        f"{MAX_INTERVALS:,}. Give it a later start, or a larger interval_unit."
    )


def _moved_start(graph: ModelGraph, name: str, base: Snapshots, wanted: Span) -> str:
    model, loaded = graph.model(name), graph.table_state(name).loaded
    is_moved = model.start != graph.state.model(base[name].definition).start
    if model.can_replay or not (model.windowed and is_moved and loaded) or wanted.start >= loaded[0].start:
        return ""
    rebuild = "" if model.keeps_history else " To build it again from the new start, also give it a new stamp."
    return (
        f"{name} takes each interval once, oldest first, so it cannot load {Span(wanted.start, loaded[0].start)} "
        f"after later ones. Keep its start at '{instant(loaded[0].start):%Y-%m-%d %H:%M}'.{rebuild}"
    )


def _review_table(graph: ModelGraph, run: Run, name: str, binder: QueryBinder, found: Review) -> str:
    model, version, state = graph.model(name), graph.version(name), graph.state
    is_staged = not graph.session.config.connection.keeps_state
    if isinstance(model.kind, Unmanaged) and not (is_staged or graph.warehouse.commits_with_state(name)):
        return "an append-only model must be in the default catalog, where its rows commit with the record of them."
    if not (live := state.published(PROD).get(name)):
        return _review_return(graph, run, name)
    if not state.table_state(name, live.version).created:
        return ""
    old = state.model(live.definition)
    if version.id != live.version and not version.preview_of:
        loses_history = old.keeps_history or (
            old.forward_only and old.kind.stores_rows and old.kind.name != model.kind.name
        )
        if (
            loses_history
            and not version.was_live
            and model.on_destructive_change == "error"
            and name not in run.allow_destructive
        ):
            return (
                f"this would rebuild {name} from nothing and lose its history. "
                f"If that is meant, give `mesh plan` the option --allow-destructive-model {name}"
                + (". To keep its rows, give it --forward-only." if old.kind.name == model.kind.name else "")
            )
        return ""
    if not model.kind.stores_rows:
        return ""
    stored = graph.warehouse.columns(names.table(names.physical(name, live.version)))
    if (
        mismatch := misfit(old, model, stored, state.table_state(name, live.version))
    ) and name not in run.allow_destructive:
        problem = f"{name} keeps its table, and {mismatch}, so rows could be doubled, left out or deleted."
        if model.on_destructive_change == "error":
            return (
                f"{problem} Give the model a new name, or if that is meant, "
                f"give `mesh plan` or `mesh rollback` the option --allow-destructive-model {name}"
            )
        found.notes += [problem] if model.on_destructive_change == "warn" else []
    if name not in binder.found:
        return ""
    diff = SchemaDiff.between(stored, binder.found[name], graph.warehouse.dialect).as_allowed_by(model)
    if diff.added or diff.losses():
        found.altered[name] = binder.found[name]
        found.notes += diff.warnings(model)
    return diff.refusal(
        model, allow_destructive=name in run.allow_destructive, allow_additive=name in run.allow_additive
    )


def _review_return(graph: ModelGraph, run: Run, name: str) -> str:
    """A model that was removed, and comes back with another query."""
    state = graph.state
    earlier = [
        one
        for one in state.versions.within(name).values()
        if one.was_live and _has_history(state.model(one.definition))
    ]
    if not earlier or graph.version(name).was_live or name in run.allow_destructive:
        return ""
    return (
        f"{name} was published before, and this would start it again without its history in {earlier[-1].table}. "
        "To keep that, plan its earlier query first, and then edit it. "
        f"If starting again is meant, give `mesh plan` the option --allow-destructive-model {name}"
    )


def _has_history(model: Model) -> bool:
    return model.kind.stores_rows and (model.keeps_history or model.forward_only)


def _name_conflicts(graph: ModelGraph, run: Run, binder: QueryBinder) -> dict[str, str]:
    taken = taken_names(graph, views_of(graph, include_unmodified=run.include_unmodified))
    if not taken:
        return {}
    keys = {name: names.published(name, run.environment) for name in taken}
    others = graph.state.views_of_other_projects(run.environment)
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
        elif _has_history(model):
            _start_from_copy(graph, name, keys[name])
            if name in binder.found and (refusal := _review_copy(graph, run, name, binder.found[name])):
                refused[name] = f"{model.at}: {refusal}"
    return dict(sorted(refused.items()))


def _start_from_copy(graph: ModelGraph, name: str, source: str) -> None:
    """What a preview, or a take-over that failed, has put into the table gives way to the rows of `source`."""
    version = graph.version(name)
    if not version.was_live:
        graph.state.update_version(name, version.id, copy_of=source)
        graph.amend(name, lambda _: TableState())
        mark_readers(graph.state, version, graph.model(name), RowChanges(written=(ALWAYS,), rewritten=(ALWAYS,)))


def _review_copy(graph: ModelGraph, run: Run, name: str, columns: sql.Columns) -> str:
    model, theirs = graph.model(name), graph.warehouse.columns(names.table(graph.version(name).copy_of or name))
    diff = SchemaDiff.between(theirs, columns, graph.warehouse.dialect)
    if isinstance(model.kind, Scd2) and diff.added.keys() & {model.kind.valid_from, model.kind.valid_to}:
        return (
            f"the table to take over has no {model.kind.valid_from} and {model.kind.valid_to}. "
            "Name its own columns with valid_from_name and valid_to_name."
        )
    dropping = SchemaDiff(diff.added, diff.dropped, {}).as_allowed_by(model)
    return dropping.refusal(model, allow_destructive=name in run.allow_destructive, allow_additive=True)


def _notes(graph: ModelGraph, run: Run, project: Project) -> list[str]:
    if run.dag and (orphans := sorted(graph.snapshots.keys() - project.models.keys() - project.problems.keys())):
        return [f"Without a file, and kept until `mesh plan` removes them: {', '.join(orphans)}."]
    live = graph.state.published(run.environment)
    return [
        f"The history of {name} stays in {names.physical(name, live[name].version)}, which no view will show."
        for name in sorted(live.keys() - graph.snapshots.keys())
        if run.environment == PROD and _has_history(graph.state.model(live[name].definition))
    ]
