"""Applies and runs a plan for a command, showing progress and sending alerts."""

import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from airflow_provider_mesh.cli import output
from airflow_provider_mesh.core.alerts.events import Event, EventKind
from airflow_provider_mesh.core.alerts.store import FileStore
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.core.execution.report import Reporter, tally
from airflow_provider_mesh.core.execution.results import Outcome

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

RUN: tuple[EventKind, EventKind, EventKind] = ("run_start", "run_end", "run_failure")
APPLY: tuple[EventKind, EventKind, EventKind] = ("apply_start", "apply_end", "apply_failure")


class CommandRun:
    """One run that a command starts. `kinds` are its events for the start, for success and for failure."""

    def __init__(
        self, config: "api.Config", environment: str, kinds: tuple[EventKind, EventKind, EventKind] = RUN
    ) -> None:
        self.config, self.environment = config, environment
        self._start_kind, self._end_kind, self._failure_kind = kinds
        self.run_id = f"cli__{uuid.uuid4().hex[:12]}"
        self._router = router_for(config)
        self.reporter = Reporter(config.title, environment, self.run_id)

    def session(self, *, read_only: bool = False) -> AbstractContextManager["api.Session"]:
        """Opens a session, with an alert if that migrates the state."""
        from airflow_provider_mesh.core import api

        def announce(kind: EventKind, summary: str) -> None:
            self.send(self.reporter.migration(kind, summary))

        return api.open_session(self.config, environment=self.environment, read_only=read_only, announce=announce)

    def send(self, *events: Event) -> None:
        """Sends events to the config's notification targets."""
        self._router.send(*events)

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Sends the failure event for an error, and lets the error pass on."""
        try:
            yield
        except (typer.Exit, typer.Abort):
            raise
        except Exception as error:
            self.send(self.reporter.event(self._failure_kind, failures=(failure_of("plan", error),)))
            raise

    def execute(self, session: "api.Session", checked: "api.Checked", *, as_shown: bool = False) -> None:
        """Applies a plan and runs it."""
        from airflow_provider_mesh.core import api

        self.send(self.reporter.event(self._start_kind))
        plan = api.apply(session, checked, as_shown=as_shown)
        self.resume(session, plan.run.id, len(plan.forecast.builds))

    def resume(self, session: "api.Session", run_id: str, models: int = 0) -> None:
        """Builds and promotes what an applied run has left to do. `models` is the length of the progress bar."""
        from airflow_provider_mesh.core import api

        with output.progress(models) as advance:

            def listen(outcome: Outcome) -> None:
                output.show_outcome(outcome)
                advance()
                self.send(*self.reporter.audits(outcome))

            outcomes, promotion = api.run(session, run_id, listen)
        ending = self.reporter.ending(
            (self._end_kind, self._failure_kind),
            [Outcome(model="plan"), Outcome(model="promote"), *outcomes],
            tally(outcomes, promotion.waiting),
            promotion.open,
        )
        for name, reason in promotion.waiting.items():
            output.say(f"{name} waits for {reason}.", "warning")
        self.send(ending)
        if ending.failures:
            kept = f" Nothing was promoted to {self.environment}." if promotion.withheld or promotion.stale else ""
            if promotion.published:
                kept = f" Promoted to {self.environment} before that."
            output.say(f"Failed: {ending.summary}.{kept}", "failure")
            raise typer.Exit(1)
        promoted = f" Promoted to {self.environment}." if promotion.published else ""
        output.say(f"Done: {ending.summary}.{promoted}", "success")


def writing_session(config: "api.Config") -> AbstractContextManager["api.Session"]:
    """Opens a session that may write, for a command that runs no plan. It may still migrate the state."""
    return CommandRun(config, PROD).session()


def router_for(config: "api.Config") -> "api.Router":
    """Returns the command line's router, which remembers its alerts in the user's own folder."""
    from airflow_provider_mesh.core import api

    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    folder = home / "airflow-provider-mesh" / digest([str(config.root), config.gateway])
    return api.Router(config.alerts, FileStore(folder), personal=True)
