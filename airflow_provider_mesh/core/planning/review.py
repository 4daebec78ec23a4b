"""Finds, before anything is built, the changes that cannot work or may not be made."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from msgspec import structs

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels
from airflow_provider_mesh.core.checks.linter import lint, unknown_rules
from airflow_provider_mesh.core.checks.rules import Level
from airflow_provider_mesh.core.checks.types.binder import QueryBinder, changed_since
from airflow_provider_mesh.core.checks.types.typecheck import check_types
from airflow_provider_mesh.core.checks.unit.cases import find_cases, models_mentioned
from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import Span, instant
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.model import column_policy
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.kept_rows import misfit
from airflow_provider_mesh.core.planning.plan import Plan
from airflow_provider_mesh.core.planning.request import Deploy
from airflow_provider_mesh.core.planning.views import taken_names, views_of
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Run, Snapshots
from airflow_provider_mesh.core.state.resolver import WarehouseSchemas
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.store import Store
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff

MAX_INTERVALS = 2_000_000


@dataclass
class Review:
    refused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """The notes that are diagnostics, by model."""
    altered: dict[str, sql.Columns] = field(default_factory=dict)
    """The tables that are kept and whose columns change, with the columns that their queries give."""

    def applied_to(self, plan: Plan) -> Plan:
        """Returns the plan with what was found. Raises if a person's change is refused, as that is all or nothing."""
        if self.refused and plan.run.policy is Policy.MANUAL:
            raise MeshError("\n".join(dict.fromkeys(self.refused.values())))
        builds = dict.fromkeys(sorted(filter(plan.run.includes, self.altered)), ()) | plan.forecast.builds
        return replace(
            plan,
            run=structs.replace(plan.run, refused=self.refused, altered=self.altered),
            forecast=replace(plan.forecast, builds=builds),
            notes=(*self.notes, *plan.notes),
        )

    def refuse(self, name: str, message: str) -> None:
        self.refused[name] = f"{self.refused[name]}\n{message}" if name in self.refused else message

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        for one in diagnostics:
            if one.level is Level.ERROR:
                self.refuse(one.model, str(one))
            else:
                self.notes.append(str(one))
                self.warnings.setdefault(one.model, []).append(str(one))


def review(plan: Plan, project: Project | None, store: Store, schemas: WarehouseSchemas, config: Config) -> Review:
    """Checks a plan's change against the warehouse, the linter and the unit tests. It changes nothing."""
    found, run, state = Review(), plan.run, State(store.state)
    if not plan.request.change:
        return found
    deploy = plan.request.change if isinstance(plan.request.change, Deploy) else Deploy()
    state.merge(plan.changes)
    graph = ModelGraph(state, state.snapshots(run.snapshots_id), run.environment)
    base = graph.state.snapshots(run.base) or graph.state.published(PROD)
    changed = changed_since(base, graph.snapshots)
    edited = {
        name
        for name in graph.snapshots.keys() & base.keys()
        if graph.snapshots[name].definition != base[name].definition
    }
    # An ordinary tick pays for no check, and a hotfix is not held up by a model that it leaves alone.
    checked = (
        edited.union(changed) if deploy.take or run.policy is Policy.AUTOMATIC or not project else set(graph.snapshots)
    )
    binder = QueryBinder(graph, schemas, config, run.now).bind(changed, unchanged=checked if project else ())
    try:
        _check(binder, base, checked, project, deploy, found)
    except MeshError as error:
        # The linter's settings are wrong. What is published goes on running.
        found.refused |= dict.fromkeys(checked, str(error))
    for name in sorted({*changed, *run.allow_destructive, *run.allow_additive}):
        if refusal := _review_table(graph, run, name, binder, found):
            found.refuse(name, f"{graph.model(name).at}: {refusal}")
    for name in graph.snapshots:
        model = graph.model(name)
        if name in checked and (refusal := _past_a_limit(model, run.wanted[name], binder.warehouse.longest_name)):
            found.refuse(name, f"{model.at}: {refusal}")
        if name in edited and (refusal := _moved_start(graph, name, base, run.wanted[name])):
            found.refuse(name, f"{model.at}: {refusal}")
        if name in checked and model.lookback and model.windowed and not model.can_replay:
            found.notes.append(f"{name} builds on its stored rows, so it takes each interval once and has no lookback.")
        for parent in (*model.parents, *(table for audit in model.audits for table in audit.reads)):
            if (
                parent in base
                and parent not in graph.snapshots
                and not graph.state.model(base[parent].definition).kind.is_external
            ):
                reader = name if parent in model.parents else f"an audit of {name}"
                found.refused[name] = (
                    f"{model.at}: {reader} reads {parent}, which this plan removes. Restore it, or edit the reader."
                )
    found.refused |= _name_conflicts(graph, run, binder, store)
    if project:
        found.refused |= {name: str(error) for name, error in project.problems.items()}
        found.notes += _notes(graph, run, project)
    return found


def _check(
    binder: QueryBinder, base: Snapshots, checked: set[str], project: Project | None, deploy: Deploy, found: Review
) -> None:
    levels = Levels(binder.config)
    found.add(check_types(binder, base, levels))
    if not project or not (with_files := checked & project.models.keys()):
        return
    found.add(unknown_rules(project, with_files, levels))
    if deploy.run_linter:
        found.add(lint(project, with_files, levels))
    if deploy.run_tests:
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
    stored = binder.warehouse.columns(names.table(names.physical(name, live.version)))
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
    diff = column_policy.without_ignored(
        SchemaDiff.between(stored, binder.found[name], binder.warehouse.dialect), model
    )
    if diff.added or diff.losses():
        found.altered[name] = binder.found[name]
        found.notes += column_policy.warnings(diff, model)
    return column_policy.refusal(
        diff, model, allow_destructive=name in run.allow_destructive, allow_additive=name in run.allow_additive
    )


def _review_return(graph: ModelGraph, run: Run, name: str) -> str:
    """A model that was removed, and comes back with another query."""
    state = graph.state
    earlier = [
        one for one in state.versions.within(name).values() if one.was_live and state.model(one.definition).has_history
    ]
    if not earlier or graph.version(name).was_live or name in run.allow_destructive:
        return ""
    return (
        f"{name} was published before, and this would start it again without its history in {earlier[-1].table}. "
        "To keep that, plan its earlier query first, and then edit it. "
        f"If starting again is meant, give `mesh plan` the option --allow-destructive-model {name}"
    )


def _name_conflicts(graph: ModelGraph, run: Run, binder: QueryBinder, store: Store) -> dict[str, str]:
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
        elif model.has_history and name in binder.found and (refusal := _review_copy(graph, run, name, binder)):
            refused[name] = f"{model.at}: {refusal}"
    return dict(sorted(refused.items()))


def _review_copy(graph: ModelGraph, run: Run, name: str, binder: QueryBinder) -> str:
    model, theirs = graph.model(name), binder.warehouse.columns(names.table(graph.version(name).copy_of or name))
    diff = SchemaDiff.between(theirs, binder.found[name], binder.warehouse.dialect)
    if diff.added.keys() & set(model.kind.validity):
        return (
            f"the table to take over has no {' and '.join(model.kind.validity)}. "
            "Name its own columns with valid_from_name and valid_to_name."
        )
    dropping = column_policy.without_ignored(SchemaDiff(diff.added, diff.dropped, {}), model)
    return column_policy.refusal(dropping, model, allow_destructive=name in run.allow_destructive, allow_additive=True)


def _notes(graph: ModelGraph, run: Run, project: Project) -> list[str]:
    if run.policy is Policy.AUTOMATIC and (
        orphans := sorted(graph.snapshots.keys() - project.models.keys() - project.problems.keys())
    ):
        return [f"Without a file, and kept until `mesh plan` removes them: {', '.join(orphans)}."]
    live = graph.state.published(run.environment)
    return [
        f"The history of {name} stays in {names.physical(name, live[name].version)}, which no view will show."
        for name in sorted(live.keys() - graph.snapshots.keys())
        if run.environment == PROD and graph.state.model(live[name].definition).has_history
    ]
