"""A run, opened: the catalog that its tasks work on."""

from contextlib import AbstractContextManager

from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.session import Session
from airflow_provider_mesh.core.state.records import Ledger
from airflow_provider_mesh.core.time.spans import Spans, intersect


class Job(Catalog):
    def __init__(self, session: Session, run_id: str, *, published_only: bool = False, is_late: bool = False) -> None:
        """A job is late if it does what no task did, after the tasks of the models that read it."""
        state = session.state
        if not (run := state.runs.get("", run_id)):
            raise MeshError(
                f"the warehouse {state.warehouse.address} has no plan for this run. If the run is over a month old, "
                "clear its `plan` task too. If workers run on several machines, they cannot share a DuckDB file."
            )
        environment = state.environment(run.environment)
        self.run, self.is_late = run, is_late
        self.statements = session.warehouse.written
        """Those that wrote the latest batch."""
        self.live = state.lineup(environment.lineup)
        self.is_superseded = state.is_superseded(run)
        """From then on this run only keeps what is published up to date."""
        as_published = self.is_superseded or published_only
        self.refused = {} if as_published else run.refused
        self.deferred = () if as_published else run.deferred
        super().__init__(session, self.live if as_published else state.lineup(run.lineup), run.environment)

    def lock(self, name: str) -> AbstractContextManager[None]:
        return self.state.lock(name, reading=self.read_through_views(name) if self.state.warehouse.is_shared else ())

    def includes(self, name: str) -> bool:
        return name in self.lineup and self.run.includes(name)

    def owed(self, name: str) -> Spans:
        return intervals.owed(self, name, self.run.wanted, self.run.now)

    def is_candidate(self, name: str) -> bool:
        """Its query, or an ancestor's, is not the published one."""
        return name not in self.live or self.live[name].stamp != self.lineup[name].stamp

    def may_alter(self, name: str) -> bool:
        """Its table's columns are fitted to its query even if it owes nothing."""
        return self.is_candidate(name) or name in (*self.run.allow_destructive, *self.run.allow_additive)

    def live_ledger(self, name: str) -> Ledger:
        return self.state.ledger(name, self.live[name].version) if name in self.live else Ledger()

    def shortfall(self, name: str) -> str:
        """Why this version could not be published as it stands, or nothing."""
        model, ledger, live = self.model(name), self.ledger(name), self.live.get(name)
        pending = intervals.unchecked(model, ledger)
        if any(audit.blocking and audit.label in pending for audit in model.audits):
            return "a blocking audit has not passed"
        if (
            not model.kind.has_relation
            or (live and live.version == self.lineup[name].version)
            or not self.may_write(name)
        ):
            return ""
        if ledger.hold:
            return "a batch is held"
        lacking = intervals.lacking(self, name, self.run.wanted, self.run.now)
        if not ledger.created or intersect(lacking, self.live_ledger(name).loaded):
            return "it is not built as far as the published version" if live else "it is not built yet"
        return ""
