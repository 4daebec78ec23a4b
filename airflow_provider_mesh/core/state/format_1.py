"""Turns a project's records of format 1 into today's."""

from msgspec.structs import asdict, replace

from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.graph import traverse
from airflow_provider_mesh.core.model.kinds import External
from airflow_provider_mesh.core.state.records import Acceptance, HeldBatch, Input, Read, Run, Snapshots, TableState
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.store import Collection

# The next plan puts what each query says in its place.
_EVERY_EARLIER_INTERVAL = (Read(how="by_time", back=None),)


class _OldTableState(TableState, frozen=True, kw_only=True):
    hold: HeldBatch | None = None


def upgrade(state: State) -> None:
    """Puts the new records into the state, for the caller to commit or only to read."""
    state.reserve()
    state.read_models()
    for (model, version), old in Collection(state, "ledgers", _OldTableState).all().items():
        fields = asdict(old)
        if (hold := fields.pop("hold")) and (run := state.runs.get("", hold.run)):
            hold = replace(hold, environments=(run.environment,))
        accepted = tuple(_tied_to(hold, acceptance) for acceptance in old.accepted)
        table = replace(TableState(**fields), holds=(hold,) if hold else (), accepted=accepted)
        record = state.versions.get(model, version)
        state.table_states.put(model, version, table.under(state.model(record.definition)) if record else table)
    environments = sorted(state.environments.within("").values(), key=lambda found: found.name != PROD)
    runs = sorted(state.runs.within("").values(), key=lambda run: -run.created_at)
    for run in reversed(runs):
        if run.snapshots_id != run.base:
            kept = _with_kept_tables(run, state.snapshots(run.base), state.snapshots(run.snapshots_id))
            upgraded = replace(kept if run.environment == PROD else run, is_apply=not run.dag)
            state.runs.put("", run.id, upgraded)
            state.note_apply(upgraded)
    # A version may be in several lineups. The first of them says best what it was last built from.
    snapshot_sets = [found.snapshots_id for found in environments] + [run.snapshots_id for run in runs]
    for snapshots in dict.fromkeys(snapshot_sets + [found.previous for found in environments]):
        _note_upstream(state, state.snapshots(snapshots))


def _with_kept_tables(run: Run, base: Snapshots, snapshots: Snapshots) -> Run:
    """A deploy that is still under way leaves prod's tables alone from here on."""
    kept = [name for name in sorted(base.keys() & snapshots.keys()) if base[name].version == snapshots[name].version]
    changed = tuple(name for name in kept if base[name].fingerprint != snapshots[name].fingerprint)
    return replace(run, deferred=changed, forward={name: tuple(snapshots) for name in changed})


def _tied_to(hold: HeldBatch | None, acceptance: Acceptance) -> Acceptance:
    """An acceptance used to cover its intervals for good. One whose batch has been let in is spent."""
    for result in hold.results if hold and hold.span == acceptance.span else ():
        if result.key == acceptance.key:
            return replace(acceptance, rows=result.rows, cannot_run=bool(result.error))
    return replace(acceptance, spent=True)


def _note_upstream(state: State, snapshots: Snapshots) -> None:
    stored = {name for name, snapshot in snapshots.items() if state.model(snapshot.definition).kind.stores_rows}
    for name, snapshot in snapshots.items():
        version = state.versions.get(name, snapshot.version)
        if version and not version.upstream:
            above = traverse(lambda parent: () if parent in stored else snapshots[parent].reads, snapshot.reads)
            inputs = {
                parent: Input(version=snapshots[parent].version, reads=_EVERY_EARLIER_INTERVAL)
                for parent in sorted(above & stored)
            }
            state.set_upstream(version, inputs)
            read = {
                table for one in (name, *above - stored) for table in state.model(snapshots[one].definition).parents
            }
            ours = {one for one in above if not isinstance(state.model(snapshots[one].definition).kind, External)}
            state.set_sources(version, tuple(sorted(read - ours - {name})) if name in stored else ())
