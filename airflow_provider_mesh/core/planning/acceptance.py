"""A person's decision on a held batch: to publish it as it is, or to keep the rows that it would replace."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, hull, intersect, subtract
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Acceptance, Run, Snapshot, Snapshots, TableState


class HeldModel(NamedTuple):
    run: Run
    """The latest that can go on once it is accepted."""
    snapshot: Snapshot
    results: tuple[AuditResult, ...]
    is_published: bool
    """Otherwise it keeps a change from being published."""


def blockers(graph: ModelGraph, name: str) -> tuple[AuditResult, ...]:
    """The failures that hold the model, without those of audits that only another definition of it has."""
    table, own = graph.table_state(name), {audit.key for audit in graph.model(name).audits}
    own |= {EXPIRY} if graph.environment == PROD else set()
    holds = [hold for hold in table.holds if graph.environment in hold.environments]
    results = (*(result for hold in holds for result in hold.results), *table.failing)
    return tuple(result for result in results if result.blocking and result.key in own)


def held_models(session: Session, environment: str) -> dict[str, HeldModel]:
    """What is held of each model, in its published version or in one that a run may still publish."""
    state = session.state
    published, found = state.environment(environment).snapshots_id, {}
    unfinished = state.unfinished_apply(environment)
    alike: dict[tuple[str, object], list[Run]] = defaultdict(list)
    for run in state.runs_of(environment):
        is_open = not state.is_superseded(run) and (run == unfinished or not run.is_apply)
        alike[run.snapshots_id if is_open else published, run.selected].append(run)
    for (snapshots_id, _), candidates in alike.items():
        snapshots, latest = state.snapshots(snapshots_id), candidates[0]
        for each in (_on_copies(session, snapshots, latest.copied if snapshots_id != published else ()), snapshots):
            graph = ModelGraph(session, each, environment)
            for name, snapshot in each.items():
                if name not in found and latest.includes(name) and (results := blockers(graph, name)):
                    is_published = state.snapshots(published).get(name) == snapshot
                    found[name] = HeldModel(_furthest(candidates, name), snapshot, results, is_published)
    return found


def accept(graph: ModelGraph, selectors: Sequence[str], user: str) -> dict[str, tuple[AuditResult, ...]]:
    """Returns what was accepted of each model. A change that failed on its copy counts too."""
    chosen, accepted = sorted(graph.select(selectors)), {}
    for each in (graph.snapshots, _on_copies(graph.session, graph.snapshots, chosen)):
        holder = ModelGraph(graph.session, each, graph.environment)
        for name in filter(each.__contains__, chosen):
            if results := blockers(holder, name):
                log.info("%s accepts %s as it is: %s.", user, name, "; ".join(map(str, results)))
                accepting = partial(_with_accepted, results=results, user=user, environment=holder.environment)
                holder.amend(name, accepting)
                accepted[name] = results
    if selectors and not accepted:
        raise MeshError(f"{', '.join(selectors)} has no held batch to accept.")
    return accepted


def accept_latest(session: Session, environment: str, selector: str, user: str) -> dict[str, HeldModel]:
    """Accepts what is held of these models, published or not. Returns it, with the runs that can go on.

    The caller commits it.
    """
    held = held_models(session, environment)
    snapshots = session.state.published(environment) | {name: holding.snapshot for name, holding in held.items()}
    if not snapshots:
        raise MeshError(f"nothing is held in {environment}.")
    accepted = accept(ModelGraph(session, snapshots, environment), [selector], user)
    return {name: held[name] for name in accepted if name in held}


def withdraw(graph: ModelGraph, selector: str, user: str) -> list[str]:
    """Gives up recomputing what is held because its source has expired, so that the stored rows stay."""
    chosen = sorted(graph.select([selector]))
    if not (held := [name for name in chosen if any(hold.is_for_expiry for hold in graph.table_state(name).holds)]):
        raise MeshError(f"the published version of {selector} has no batch that is held for an expired source.")
    with graph.state.transaction():
        for name in held:
            graph.amend(name, partial(_withdrawn, user=user))
    return held


class Waivers:
    """The acceptances that can let one batch, or one look at stored rows, through."""

    def __init__(self, graph: ModelGraph, name: str, run_id: str) -> None:
        model, self._run_id = graph.model(name), run_id
        self._has_intervals = model.windowed and not model.kind.keeps_history
        self._open = [
            acceptance
            for acceptance in graph.table_state(name).accepted
            if acceptance.environment == graph.environment
            and (not acceptance.spent or _lasts(acceptance, model, run_id))
        ]
        self.used: list[Acceptance] = []

    def skips(self, key: str, span: Span) -> bool:
        """Whether an audit that cannot run was accepted, and is to be left out."""
        found = [acceptance for acceptance in self._naming(key, span) if acceptance.cannot_run]
        self.used += found
        return bool(found)

    def excuses(self, result: AuditResult, span: Span) -> bool:
        """Whether the failure was accepted, and has not grown since."""
        for acceptance in self._naming(result.key, span):
            are_new_rows = acceptance.digests and Counter(result.digests) - Counter(acceptance.digests)
            if result.rows <= acceptance.rows and not are_new_rows and (result.key == EXPIRY or not result.error):
                self.used.append(acceptance)
                return True
            log.warning("The failure of %s is no longer the one that %s accepted.", result.audit, acceptance.by)
        return False

    def spend(self, table: TableState, span: Span, keys: Collection[str]) -> TableState:
        """Ends the acceptances of these audits for the span. One that was used stays as a record of bad rows."""
        kept = [
            replace(acceptance, spent=True, run=self._run_id) if acceptance in self.used else acceptance
            for acceptance in table.accepted
            if acceptance in self.used or acceptance.key not in keys or not self._is_ended_by(acceptance, span)
        ]
        return replace(table, accepted=tuple(kept))

    def _naming(self, key: str, span: Span) -> list[Acceptance]:
        span = span if self._has_intervals else ALWAYS
        return [acceptance for acceptance in self._open if acceptance.key == key and acceptance.span.overlaps(span)]

    def _is_ended_by(self, acceptance: Acceptance, span: Span) -> bool:
        if not self._has_intervals:
            return True
        return span.contains(acceptance.span) if acceptance.spent else span.overlaps(acceptance.span)


def _lasts(spent: Acceptance, model: Model, run_id: str) -> bool:
    """A view is audited for each reader in a run. A row in history is audited for ever, and cannot be mended."""
    return bool(spent.digests) if model.kind.keeps_history else not model.kind.stores_rows and spent.run == run_id


def _furthest(runs: list[Run], name: str) -> Run:
    """The latest of those that take the model furthest. A backfill of earlier days would not reach its held batch."""
    return max((run for run in runs if run.includes(name)), key=lambda run: run.wanted[name].end)


def _on_copies(session: Session, snapshots: Snapshots, chosen: Sequence[str]) -> Snapshots:
    """The bindings of the copies on which those models were last tried, where there is a record of one."""
    copies = {name: snapshots[name].on_copy for name in chosen if name in snapshots}
    return {name: copy for name, copy in copies.items() if session.state.versions.get(name, copy.version)}


def _withdrawn(table: TableState, user: str) -> TableState:
    holds = [hold for hold in table.holds if hold.is_for_expiry]
    now = int(time.time())
    kept = [hull(intersect([hold.span], table.loaded) or (hold.span,)) for hold in holds]
    records = [
        Acceptance(key=EXPIRY, audit=EXPIRY, span=span, by=user, at=now, spent=True, withdrew=True) for span in kept
    ]
    return replace(
        table,
        holds=tuple(hold for hold in table.holds if hold not in holds),
        accepted=(*table.accepted, *records),
        stale=() if table.reset else subtract(table.stale, [hold.span for hold in holds]),
        reset=False,
    )


def _with_accepted(table: TableState, results: tuple[AuditResult, ...], user: str, environment: str) -> TableState:
    new = [
        Acceptance(
            key=result.key,
            audit=result.audit,
            span=result.span or ALWAYS,
            by=user,
            at=int(time.time()),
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
