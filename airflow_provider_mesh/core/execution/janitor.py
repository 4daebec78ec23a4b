"""Drops what no environment has used for a while. It touches only what state says that we made."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.graph import in_order
from airflow_provider_mesh.core.common.time.spans import DAY, LATEST
from airflow_provider_mesh.core.execution.losses import FromSources, cannot_be_rebuilt
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import borrowed_version
from airflow_provider_mesh.core.state.records import Environment, Snapshot, Version
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.warehouse.base import WarehouseError

GRACE = 7 * DAY
RUN_MEMORY = 31 * DAY
_LAST_SWEEP = "janitor"


@dataclass
class Sweep:
    """What the janitor has dropped, has kept, and could not drop."""

    dropped: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """The unused tables with history that prod once showed and that cannot be rebuilt."""
    stuck: dict[str, str] = field(default_factory=dict)


def invalidate(session: Session, name: str) -> None:
    """Marks an environment other than prod for removal by the next sweep."""
    state = session.state
    known = state.environments.within("")
    if name == PROD:
        raise MeshError("prod cannot be invalidated.")
    if name not in known:
        raise MeshError(f"no environment is named '{name}'. {did_you_mean(name, known)}")
    with session.store.update():
        state.environments.put("", name, replace(known[name], invalidated=True, revision=known[name].revision + 1))


def sweep_if_due(session: Session, now: int) -> Sweep:
    """Sweeps, unless that was done within the last day."""
    if int(session.state.notes.get("", _LAST_SWEEP) or 0) + DAY > now:
        return Sweep()
    return sweep(session, now, drop_history=False)


def sweep(session: Session, now: int, *, drop_history: bool, ignore_ttl: bool = False) -> Sweep:
    """Drops expired environments, unused tables and old records. History goes only with `drop_history`."""
    with session.store.locked():
        return _sweep(session, now, drop_history, ignore_ttl)


def _sweep(session: Session, now: int, drop_history: bool, ignore_ttl: bool) -> Sweep:
    state, config, result = session.state, session.config, Sweep()
    grace = config.duration("snapshot_ttl") or GRACE
    lifetime = config.duration("environment_ttl")
    pinned = {PROD, *config.settings["pinned_environments"].read(list[str], [])}
    for environment in state.environments.within("").values():
        has_expired = lifetime and environment.name not in pinned and environment.used_at + lifetime < now
        if environment.invalidated or has_expired:
            _remove_environment(session, environment, result)
    used = _used_versions(state, LATEST if ignore_ttl else now - grace)
    unused = {version.id: version for key, version in state.versions.all().items() if key not in used}
    # A view goes before what it reads.
    views = {version.id for version in unused.values() if not state.model(version.definition).kind.stores_rows}
    for version in map(unused.__getitem__, _readers_first(unused, views)):
        if version.was_live and not drop_history and _holds_history(session, version, now):
            result.kept.append(version.table)
        else:
            _drop_version(session, version, result)
    with session.store.update():
        _forget_unused_records(state, now - max(grace, RUN_MEMORY))
        _forget_borrowed_table_states(state)
        state.notes.put("", _LAST_SWEEP, str(now))
    return result


def _holds_history(session: Session, version: Version, now: int) -> bool:
    """Tells whether an unused table has rows that could not be built again."""
    state = session.state
    model, live = state.model(version.definition), state.published(PROD)
    if model.keeps_history or model.forward_only:
        return True
    is_gone = model.name not in live or not state.model(live[model.name].definition).kind.has_relation
    table = state.table_state(model.name, version.id)
    if not (is_gone and model.kind.incremental and version.reads_source and table.loaded):
        return False
    reads = {parent: "" for parent in model.parents if parent in live}
    snapshot = Snapshot(version=version.id, definition=version.definition, fingerprint="", reads=reads)
    return cannot_be_rebuilt(FromSources(session, live | {model.name: snapshot}, now), model.name)


def _readers_first(versions: dict[str, Version], among: set[str]) -> list[str]:
    readers: dict[str, set[str]] = {version: set() for version in versions}
    for view in among:
        for read in readers.keys() & set().union(*versions[view].inputs.values()):
            readers[read].add(view)
    return in_order(readers)


def _remove_environment(session: Session, environment: Environment, result: Sweep) -> None:
    views = [names.published(name, environment.name) for name in sorted({*environment.views, *environment.switching})]
    if all([_drop(session, "VIEW", view, result) for view in views]):  # noqa: C419 - each is tried
        with session.store.update():
            session.state.environments.put("", environment.name, None)
            # Its revisions count from the start if it is planned again, so that an old run could pass for current.
            for run in session.state.runs_of(environment.name):
                session.state.runs.put("", run.id, None)


def _used_versions(state: State, since: int) -> set[tuple[str, str]]:
    runs = [run for run in state.runs.within("").values() if run.created_at > since]
    ids = {snapshots_id for run in runs for snapshots_id in (run.snapshots_id, run.base)}
    for environment in state.environments.within("").values():
        ids |= {environment.snapshots_id, environment.previous if environment.promoted_at > since else ""}
    used = {(name, snapshot.version) for snapshots in map(state.snapshots, ids) for name, snapshot in snapshots.items()}
    for run in runs:
        used |= {(name, state.snapshots(run.snapshots_id)[name].on_copy.version) for name in run.copied}
    return used


def _drop_version(session: Session, version: Version, result: Sweep) -> None:
    state = session.state
    kind = state.model(version.definition).kind
    # Forgotten as built first: a crash after the drop must not leave a table state that promises rows.
    with session.store.update():
        state.table_states.put(version.model, version.id, None)
    if not kind.has_relation or _drop(session, "TABLE" if kind.stores_rows else "VIEW", version.table, result):
        with session.store.update():
            state.forget_version(version)


def _drop(session: Session, kind: str, key: str, result: Sweep) -> bool:
    try:
        session.warehouse.drop(kind, names.table(key))
    except WarehouseError as error:
        result.stuck[key] = error.message
        return False
    result.dropped.append(key)
    return True


def _forget_borrowed_table_states(state: State) -> None:
    in_use = {(record.name, record.snapshots_id) for record in state.environments.within("").values()}
    in_use |= {(run.environment, run.snapshots_id) for run in state.runs.within("").values()}
    kept = {
        (name, borrowed_version(snapshot.version, environment))
        for environment, snapshots_id in in_use
        if environment != PROD
        for name, snapshot in state.snapshots(snapshots_id).items()
    }
    for name, version in state.table_states.keys():  # noqa: SIM118
        if (name, version) not in kept and not state.versions.get(name, version):
            state.table_states.put(name, version, None)


def _has_lost_a_version(state: State, snapshots_id: str) -> bool:
    return not all(state.versions.get(name, used.version) for name, used in state.snapshots(snapshots_id).items())


def _forget_unused_records(state: State, runs_since: int) -> None:
    runs = state.runs.within("")
    planned = {run.snapshots_id for run in runs.values()}
    broken = {snapshots_id for snapshots_id in planned if _has_lost_a_version(state, snapshots_id)}
    for run in runs.values():
        is_broken = run.snapshots_id in broken
        if run.created_at <= runs_since or (is_broken and run.revision == state.environment(run.environment).revision):
            state.runs.put("", run.id, None)
    runs = state.runs.within("")
    ids = {snapshots_id for run in runs.values() for snapshots_id in (run.snapshots_id, run.base)}
    for environment in state.environments.within("").values():
        ids |= {environment.snapshots_id, environment.previous}
    definitions = {snapshot.definition for snapshots in map(state.snapshots, ids) for snapshot in snapshots.values()}
    definitions |= {version.definition for version in state.versions.all().values()}
    files = {file for definition in definitions for file in state.model(definition).files.values()}
    for collection, kept in ((state.snapshot_sets, ids), (state.definitions, definitions), (state.files, files)):
        for scope, name in collection.keys():  # noqa: SIM118
            if name not in kept:
                collection.put(scope, name, None)
    for run_id, name in state.batches.keys():  # noqa: SIM118
        if run_id not in runs:
            state.batches.put(run_id, name, None)
