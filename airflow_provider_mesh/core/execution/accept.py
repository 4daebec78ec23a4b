"""A person's decision on a held batch: to publish it as it is, or to keep the rows that it would replace."""

import time
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import EXPIRY
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import hull, intersect, subtract
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.planning.acceptance import HeldModel, accept, held_models
from airflow_provider_mesh.core.planning.horizons import wanted_spans
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Acceptance, Run, TableState
from airflow_provider_mesh.core.state.state import State


def resumed_runs(session: Session, accepted: Iterable[HeldModel], new_id: str) -> dict[str, list[str]]:
    """Returns the ids of the runs that can go on after an acceptance, each with the changes that it is to publish."""
    runs: dict[str, list[str]] = {}
    for held in accepted:
        run, live = held.run, session.state.published(held.run.environment)
        planned = session.state.snapshots(run.snapshots_id)
        if held.is_published:
            is_plain = planned == live or session.state.is_superseded(run)
            runs.setdefault(run.id if is_plain else _without_changes(session.state, run, f"{new_id}/{run.id}").id, [])
        else:
            edited = {name for name in planned if name not in live or planned[name].definition != live[name].definition}
            _require_same_files(session, run, edited)
            runs[run.id] = sorted(edited | (live.keys() - planned.keys()))
    return runs


def _without_changes(state: State, run: Run, run_id: str) -> Run:
    """Stores and returns a run of the published versions that goes as far as `run` did."""
    environment = state.environment(run.environment)
    plain = Run(
        id=run_id,
        environment=run.environment,
        revision=environment.revision,
        snapshots_id=environment.snapshots_id,
        base=environment.snapshots_id,
        created_at=time.time(),
        now=run.now,
        until=run.until,
        ignore_cron=run.ignore_cron,
        advance=run.advance,
        selected=run.selected,
        narrowed_to=environment.window,
        prod_reached=run.prod_reached,
        cosmetic=True,
        window=environment.window,
        include_unmodified=environment.include_unmodified,
        all_or_nothing=True,
    )
    graph = ModelGraph(state, state.snapshots(plain.snapshots_id), run.environment)
    state.put_run(plain := replace(plain, wanted=wanted_spans(graph, plain)))
    return plain


def _require_same_files(session: Session, run: Run, edited: set[str]) -> None:
    """Raises if the files have changed since a person's plan. A rollback has none, and a DAG notices by itself."""
    if not run.is_apply or run.snapshots_id == session.state.environment(run.environment).previous:
        return
    planned, files = session.state.snapshots(run.snapshots_id), load_project(session.config).models
    # Another environment takes prod's definition of each model that it has not edited.
    prod = session.state.published(PROD)
    for name in sorted(edited):
        definition = planned[name].definition
        if name in prod and prod[name].definition == definition:
            continue
        if name not in files or digest(files[name]) != definition:
            raise MeshError(
                f"the file of {name} has changed since the plan that is held, so nothing was accepted. "
                "Run `mesh plan` again, and accept what that shows."
            )


def accept_latest(state: State, environment: str, selector: str, user: str) -> dict[str, HeldModel]:
    """Accepts what is held of these models, published or not. Returns it, with the runs that can go on.

    The caller commits it.
    """
    held = held_models(state, environment)
    snapshots = state.published(environment) | {name: model.snapshot for name, model in held.items()}
    if not snapshots:
        raise MeshError(f"nothing is held in {environment}.")
    accepted = accept(ModelGraph(state, snapshots, environment), [selector], user, int(time.time()))
    return {name: held[name] for name in accepted if name in held}


def withdraw(graph: ModelGraph, selector: str, user: str) -> list[str]:
    """Gives up recomputing what is held because its source has expired, so that the stored rows stay."""
    chosen = sorted(graph.select([selector]))
    if not (held := [name for name in chosen if any(hold.is_for_expiry for hold in graph.table_state(name).holds)]):
        raise MeshError(f"the published version of {selector} has no batch that is held for an expired source.")
    for name in held:
        graph.amend(name, partial(_withdrawn, user=user))
    return held


def _withdrawn(table: TableState, user: str) -> TableState:
    """Returns the state without the batches that are held for an expired source, and with a record of who chose so."""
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
