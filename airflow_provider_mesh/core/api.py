"""The engine's entry points. The operators and the `mesh` command import this module when they run.

A run is `plan`, `apply`, then `build` and `audit` for each model and `promote`; or `run` for the last three at once.
"""

import time
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from airflow_provider_mesh.core.alerts.router import Router
from airflow_provider_mesh.core.alerts.settings import KEYS as ALERT_KEYS
from airflow_provider_mesh.core.alerts.settings import AlertSettings, read_alerts
from airflow_provider_mesh.core.checks.rules import Level
from airflow_provider_mesh.core.checks.unit.cases import CaseResult, Suite, find_cases
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.execution import janitor
from airflow_provider_mesh.core.execution.accept import accept_latest, resumed_runs, withdraw
from airflow_provider_mesh.core.execution.audit import audit, audit_all
from airflow_provider_mesh.core.execution.build import build
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.promote import Promotion, promote, run
from airflow_provider_mesh.core.execution.session import Announce, Session, open_session
from airflow_provider_mesh.core.execution.started_run import StartedRun
from airflow_provider_mesh.core.loaders.config.config import Config, load_config, read_document
from airflow_provider_mesh.core.loaders.config.from_text import ConfigReader
from airflow_provider_mesh.core.loaders.config.salvage import readable_targets
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.planning import plan as planner
from airflow_provider_mesh.core.planning.plan import Plan
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.planning.review import Review, review
from airflow_provider_mesh.core.planning.summary import as_data, summary_lines
from airflow_provider_mesh.core.reports.asset_updates import close_run, give_back, note_warnings
from airflow_provider_mesh.core.reports.column_lineage import ColumnLineage, column_lineage
from airflow_provider_mesh.core.reports.comments import commented_query
from airflow_provider_mesh.core.reports.completeness import why_incomplete
from airflow_provider_mesh.core.reports.dependencies import as_page, dependencies
from airflow_provider_mesh.core.reports.external_models import declare_sources, write_declarations
from airflow_provider_mesh.core.reports.lint import lint
from airflow_provider_mesh.core.reports.render import render
from airflow_provider_mesh.core.reports.state_export import RunState, export_definitions, export_progress
from airflow_provider_mesh.core.reports.status import status
from airflow_provider_mesh.core.reports.table_diff import DiffOptions, TableDiff, diff_environments, diff_tables
from airflow_provider_mesh.core.state.batches import batches_of, totals
from airflow_provider_mesh.core.state.migrations import stored_format
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import AssetUpdate, LastBuild
from airflow_provider_mesh.core.state.resolver import GraphResolver
from airflow_provider_mesh.core.warehouse.connection import adapter_for


class Checked(NamedTuple):
    """A plan that has been through its checks, with what it takes to make it again."""

    plan: Plan
    review: Review
    project: Project | None


def plan(session: Session, request: Request, project: Project | None = None) -> Checked:
    """Plans a run on the state as it is now, and checks its change. It writes nothing and keeps no lock."""
    with nullcontext() if session.warehouse.is_read_only else session.store.locked():
        session.store.preload()
    made = planner.plan(project, session.state, session.schemas, replace(request, clock=time.time()))
    found = review(made, project, session.store, session.schemas, session.config)
    return Checked(found.applied_to(made), found, project)


def apply(session: Session, checked: Checked, *, as_shown: bool = False) -> Plan:
    """Commits a plan for the tasks that follow, and runs `before_all`. Returns the plan that was committed.

    If the state has changed since it was read, the run is planned again. With `as_shown`, it must deploy the same.
    """
    while not (applied := _commit(session, checked)):
        if as_shown:
            raise stale_plan(checked.plan)
        checked = plan(session, checked.plan.request, checked.project)
    started = applied.run
    session.run_hooks("before_all", started.environment, started.now, session.state.snapshots(started.snapshots_id))
    return applied


def deploys_the_same(first: Plan, second: Plan) -> bool:
    """Tells whether two plans go from the same environment to the same snapshots."""
    return (first.run.revision, first.run.snapshots_id) == (second.run.revision, second.run.snapshots_id)


def stale_plan(shown: Plan) -> MeshError:
    """Returns the error for a plan that a person has seen, and that no longer fits its environment."""
    return MeshError(
        f"this plan is stale: another changed {shown.run.environment} meanwhile. Nothing was applied. Plan again."
    )


def _commit(session: Session, checked: Checked) -> Plan | None:
    """Commits the plan, made again if the state has changed. Returns None if its checks have to be run again too."""
    made, store = checked.plan, session.store
    with store.locked():
        store.preload()
        if not made.read.holds_in(session.state):
            again = planner.plan(checked.project, session.state, session.schemas, made.request)
            if again.request.change and not deploys_the_same(again, made):
                return None
            made = checked.review.applied_to(again)
        with store.update() as state:
            state.merge(made.changes)
            state.put_run(structs.replace(made.run, created_at=time.time()))
            if made.run.policy is Policy.AUTOMATIC:
                note_warnings(state, made.run, [change.model for change in made.model_changes], checked.review.warnings)
    return made


def run_tests(project: Project, suite: Suite) -> list[CaseResult]:
    """Runs unit tests in memory."""
    from airflow_provider_mesh.core.checks.unit.runner import run_cases  # Loads DuckDB.

    with project.config.activated():
        return [*run_cases(project, suite.cases)]
