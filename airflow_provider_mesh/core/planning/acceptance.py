"""Finds the models that a failed audit holds, and records a person's acceptance of such a failure."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import ALWAYS, DAY, LATEST
from airflow_provider_mesh.core.planning.request import Request, RequestError, blamed_on_request
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Acceptance, Run, Snapshot, Snapshots, TableState
from airflow_provider_mesh.core.state.state import State


class HeldModel(NamedTuple):
    """A model that failed audits hold, with those failures."""

    run: Run
    """The latest run that can go on once it is accepted."""
    snapshot: Snapshot
    results: tuple[AuditResult, ...]
    is_published: bool
    """True if the held version is the published one. Otherwise it keeps a change from being published."""


def blockers(graph: ModelGraph, name: str) -> tuple[AuditResult, ...]:
    """Returns the audit failures that hold the model, without those of audits that this definition lacks."""
    table, own = graph.table_state(name), {audit.key for audit in graph.model(name).audits}
    own |= {EXPIRY} if graph.environment == PROD else set()
    holds = [hold for hold in table.holds if graph.environment in hold.environments]
    results = (*(result for hold in holds for result in hold.results), *table.failing)
    return tuple(result for result in results if result.blocking and result.key in own)


def held_models(state: State, environment: str) -> dict[str, HeldModel]:
    """Returns the models that are held, in their published version or in one that a run may still publish."""
    published_id, found = state.environment(environment).snapshots_id, {}
    unfinished = state.unfinished_apply(environment)
    alike: dict[tuple[str, object], list[Run]] = defaultdict(list)
    for run in state.runs_of(environment):
        is_open = not state.is_superseded(run) and (run == unfinished or not run.is_apply)
        alike[run.snapshots_id if is_open else published_id, run.selected].append(run)
    for (snapshots_id, _), candidates in alike.items():
        planned, latest = state.snapshots(snapshots_id), candidates[0]
        for snapshots in (_on_copies(state, planned, latest.copied if snapshots_id != published_id else ()), planned):
            graph = ModelGraph(state, snapshots, environment)
            for name, snapshot in snapshots.items():
                if name not in found and latest.includes(name) and (results := blockers(graph, name)):
                    is_published = state.snapshots(published_id).get(name) == snapshot
                    found[name] = HeldModel(_furthest(candidates, name), snapshot, results, is_published)
    return found


def accept(graph: ModelGraph, selectors: Sequence[str], user: str, at: int) -> dict[str, tuple[AuditResult, ...]]:
    """Accepts the failures that hold the selected models or their trial copies, and returns them by model."""
    if not (accepted := _accept(graph, sorted(graph.select(selectors)), user, at, LATEST)):
        raise MeshError(f"{', '.join(selectors)} has no held batch to accept.")
    return accepted


def accept_as_asked(graph: ModelGraph, request: Request) -> list[str]:
    """Accepts what was held when a run was asked for, and returns notes for its plan. Asking twice does no harm."""
    with blamed_on_request():
        chosen = sorted(graph.select(request.accept))
    latest = [(name, acceptance) for name in chosen for acceptance in graph.table_state(name).accepted[-1:]]
    earlier = [(name, acceptance) for name, acceptance in latest if acceptance.at > request.accept_as_of - DAY]
    if accepted := _accept(graph, chosen, request.user, int(request.clock), request.accept_as_of):
        return [f"{request.user} accepts that in {name} {result}." for name in accepted for result in accepted[name]]
    if earlier:
        return [
            f"Nothing more is accepted of {name}: {acceptance.by} has already decided." for name, acceptance in earlier
        ]
    raise RequestError(f"{', '.join(request.accept)} had no held batch to accept when this run was triggered.")


def _accept(
    graph: ModelGraph, chosen: Sequence[str], user: str, at: int, as_of: int
) -> dict[str, tuple[AuditResult, ...]]:
    accepted = {}
    for snapshots in (graph.snapshots, _on_copies(graph.state, graph.snapshots, chosen)):
        candidate = ModelGraph(graph.state, snapshots, graph.environment)
        for name in filter(snapshots.__contains__, chosen):
            unseen = candidate.table_state(name).failed_after(as_of)
            if results := tuple(result for result in blockers(candidate, name) if result not in unseen):
                accepting = partial(_with_accepted, results=results, user=user, at=at, environment=graph.environment)
                candidate.amend(name, accepting)
                accepted[name] = results
    return accepted


def _furthest(runs: list[Run], name: str) -> Run:
    """Returns the latest run that takes the model furthest. A backfill of earlier days would miss its held batch."""
    return max((run for run in runs if run.includes(name)), key=lambda run: run.wanted[name].end)


def _on_copies(state: State, snapshots: Snapshots, chosen: Sequence[str]) -> Snapshots:
    """Returns the snapshots of the copies on which these models were last tried, where one is on record."""
    copies = {name: snapshots[name].on_copy for name in chosen if name in snapshots}
    return {name: copy for name, copy in copies.items() if state.versions.get(name, copy.version)}


def _with_accepted(
    table: TableState, results: tuple[AuditResult, ...], user: str, at: int, environment: str
) -> TableState:
    new = [
        Acceptance(
            key=result.key,
            audit=result.audit,
            span=result.span or ALWAYS,
            by=user,
            at=at,
            environment=environment,
            rows=result.rows,
            digests=result.digests,
            cannot_run=bool(result.error) and result.key != EXPIRY,
        )
        for result in results
    ]
    named = {(acceptance.key, acceptance.span) for acceptance in new}
    earlier = [acceptance for acceptance in table.accepted if (acceptance.key, acceptance.span) not in named]
    return replace(table, accepted=(*earlier, *new))
