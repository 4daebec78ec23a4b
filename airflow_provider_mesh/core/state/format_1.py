"""Turns a project's records of format 1 into today's."""

from msgspec.structs import asdict, replace

from airflow_provider_mesh.core import graph, names
from airflow_provider_mesh.core.kinds import External
from airflow_provider_mesh.core.state.records import Acceptance, Hold, Input, Ledger, Lineup, Read, Run
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.store import Collection

# The next plan puts what each query says in its place.
_EVERY_EARLIER_INTERVAL = (Read(how="by_time", back=None),)


class _OldLedger(Ledger, frozen=True, kw_only=True):
    hold: Hold | None = None


def upgrade(state: State) -> None:
    """Puts the new records into the state, for the caller to commit or only to read."""
    state.reserve()
    state.read_models()
    for (model, version), old in Collection(state, "ledgers", _OldLedger).all().items():
        fields = asdict(old)
        if (hold := fields.pop("hold")) and (run := state.runs.get("", hold.run)):
            hold = replace(hold, environments=(run.environment,))
        accepted = tuple(_tied_to(hold, acceptance) for acceptance in old.accepted)
        ledger = replace(Ledger(**fields), holds=(hold,) if hold else (), accepted=accepted)
        record = state.versions.get(model, version)
        state.ledgers.put(model, version, ledger.under(state.model(record.definition)) if record else ledger)
    environments = sorted(state.environments.within("").values(), key=lambda found: found.name != names.PROD)
    runs = sorted(state.runs.within("").values(), key=lambda run: -run.created_at)
    for run in reversed(runs):
        if run.lineup != run.base:
            kept = _with_kept_tables(run, state.lineup(run.base), state.lineup(run.lineup))
            upgraded = replace(kept if run.environment == names.PROD else run, is_apply=not run.dag)
            state.runs.put("", run.id, upgraded)
            state.note_apply(upgraded)
    # A version may be in several lineups. The first of them says best what it was last built from.
    lineups = [found.lineup for found in environments] + [run.lineup for run in runs]
    for lineup in dict.fromkeys(lineups + [found.previous for found in environments]):
        _note_upstream(state, state.lineup(lineup))


def _with_kept_tables(run: Run, base: Lineup, lineup: Lineup) -> Run:
    """A deploy that is still under way leaves prod's tables alone from here on."""
    kept = [name for name in sorted(base.keys() & lineup.keys()) if base[name].version == lineup[name].version]
    changed = tuple(name for name in kept if base[name].stamp != lineup[name].stamp)
    return replace(run, deferred=changed, forward={name: tuple(lineup) for name in changed})


def _tied_to(hold: Hold | None, acceptance: Acceptance) -> Acceptance:
    """An acceptance used to cover its intervals for good. One whose batch has been let in is spent."""
    for verdict in hold.verdicts if hold and hold.span == acceptance.span else ():
        if verdict.key == acceptance.key:
            return replace(acceptance, rows=verdict.rows, cannot_run=bool(verdict.error))
    return replace(acceptance, spent=True)


def _note_upstream(state: State, lineup: Lineup) -> None:
    stored = {name for name, binding in lineup.items() if state.model(binding.definition).kind.stores_rows}
    for name, binding in lineup.items():
        version = state.versions.get(name, binding.version)
        if version and not version.upstream:
            above = graph.follow(lambda parent: () if parent in stored else lineup[parent].reads, binding.reads)
            inputs = {
                parent: Input(version=lineup[parent].version, reads=_EVERY_EARLIER_INTERVAL)
                for parent in sorted(above & stored)
            }
            state.set_upstream(version, inputs)
            read = {table for one in (name, *above - stored) for table in state.model(lineup[one].definition).parents}
            ours = {one for one in above if not isinstance(state.model(lineup[one].definition).kind, External)}
            state.set_sources(version, tuple(sorted(read - ours - {name})) if name in stored else ())
