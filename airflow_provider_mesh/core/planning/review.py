"""Runs the checks of a plan before anything is built: types, linter, unit tests, and the rules in `policy`."""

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
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.planning import policy
from airflow_provider_mesh.core.planning.plan import Plan
from airflow_provider_mesh.core.planning.request import Deploy
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Snapshots
from airflow_provider_mesh.core.state.resolver import WarehouseSchemas
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.store import Store


@dataclass
class Review:
    """What the checks of a plan have found: refusals by model, and notes."""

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
        """Adds a reason why a model's change is refused."""
        self.refused[name] = f"{self.refused[name]}\n{message}" if name in self.refused else message

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Turns errors into refusals, and other diagnostics into notes."""
        for diagnostic in diagnostics:
            if diagnostic.level is Level.ERROR:
                self.refuse(diagnostic.model, str(diagnostic))
            else:
                self.notes.append(str(diagnostic))
                self.warnings.setdefault(diagnostic.model, []).append(str(diagnostic))


def review(plan: Plan, project: Project | None, store: Store, schemas: WarehouseSchemas, config: Config) -> Review:
    """Checks a plan's change against the warehouse, the linter and the unit tests. It changes nothing."""
    found, run, state = Review(), plan.run, State(store.state)
    if not plan.request.change:
        return found
    deploy = plan.request.change if isinstance(plan.request.change, Deploy) else Deploy()
    state.merge(plan.changes)
    snapshots = state.snapshots(run.snapshots_id)
    graph = ModelGraph(state, snapshots, run.environment)
    base = state.snapshots(run.base) or state.published(PROD)
    changed = changed_since(base, snapshots)
    edited = {name for name in snapshots.keys() & base.keys() if snapshots[name].definition != base[name].definition}
    # An ordinary tick pays for no check, and a hotfix is not held up by a model that it leaves alone.
    checks_all = project and run.policy is Policy.MANUAL and not deploy.take
    checked = set(snapshots) if checks_all else edited.union(changed)
    binder = QueryBinder(graph, schemas, config, run.now).bind(changed, unchanged=checked if project else ())
    try:
        _check(binder, base, checked, project, deploy, found)
    except MeshError as error:
        # The linter's settings are wrong. What is published goes on running.
        found.refused |= dict.fromkeys(checked, str(error))
    for name in sorted({*changed, *run.allow_destructive, *run.allow_additive}):
        check = policy.check_table(graph, run, name, binder)
        found.notes += check.notes
        if check.altered is not None:
            found.altered[name] = check.altered
        if check.refusal:
            found.refuse(name, f"{graph.model(name).at}: {check.refusal}")
    for name in graph.snapshots:
        model = graph.model(name)
        wanted = run.wanted[name]
        if name in checked and (refusal := policy.past_a_limit(model, wanted, binder.warehouse.longest_name)):
            found.refuse(name, f"{model.at}: {refusal}")
        if name in edited and (refusal := policy.moved_start(graph, name, base, wanted)):
            found.refuse(name, f"{model.at}: {refusal}")
        if name in checked and model.lookback and model.windowed and not model.can_replay:
            found.notes.append(f"{name} builds on its stored rows, so it takes each interval once and has no lookback.")
        if refusal := policy.reads_removed_model(graph, name, base):
            found.refused[name] = f"{model.at}: {refusal}"
    found.refused |= policy.name_conflicts(graph, run, binder, store)
    if project:
        found.refused |= {name: str(error) for name, error in project.problems.items()}
        found.notes += policy.removal_notes(graph, run, project)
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
