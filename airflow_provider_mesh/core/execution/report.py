"""Turns what happened in a run into the events that end it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Event, EventKind, Failure, OpenFailures
from airflow_provider_mesh.core.execution.results import Outcome


@dataclass(frozen=True)
class Reporter:
    """Makes the alert events of one run."""

    project: str
    environment: str
    run_id: str
    url: str | None = None

    def log_url(self, task_id: str) -> str:
        """Returns the address of the log of one of a DAG run's tasks."""
        return f"{self.url}/tasks/{task_id}"

    def event(self, kind: EventKind, summary: str = "", **details: Any) -> Event:
        """Returns an event of this run, dated now."""
        return Event(
            kind=kind,
            project=self.project,
            environment=self.environment,
            at=datetime.now(UTC),
            run_id=self.run_id,
            url=self.url,
            summary=summary,
            **details,
        )

    def migration(self, kind: EventKind, summary: str) -> Event:
        """Returns an event about a migration of the state."""
        failures = (Failure(subject="migration", cause=summary),) if kind == "migration_failure" else ()
        return self.event(kind, summary, failures=failures)

    def audits(self, outcome: Outcome) -> list[Event]:
        """Returns an event for each audit that failed in the outcome."""
        return [self.event("audit_failure", failures=(failure,)) for failure in outcome.failures if failure.audit]

    def ending(
        self, kinds: tuple[EventKind, EventKind], outcomes: Sequence[Outcome], summary: str, still_open: OpenFailures
    ) -> Event:
        """Returns the event that ends a run or an apply. `kinds` are those for success and for failure."""
        failures = failures_of(outcomes)
        failed = {failure.subject for failure in failures}
        passed = {outcome.model for outcome in outcomes if not outcome.blocked_by} - failed
        audits = {(outcome.model, audit) for outcome in outcomes for audit in outcome.passed_audits}
        audits -= {(failure.subject, failure.audit) for outcome in outcomes for failure in outcome.failures}
        return self.event(
            kinds[1] if failures else kinds[0],
            summary,
            failures=failures,
            passed=tuple(sorted(passed)),
            passed_audits=tuple(sorted(audits)),
            open=still_open,
        )


def run_endings(
    reporter: Reporter,
    outcomes: Sequence[Outcome],
    summary: str,
    still_open: OpenFailures,
    *,
    published: int,
    withheld: bool,
) -> list[Event]:
    """Returns the events that end a DAG's run: that of its apply, if it had one, and that of the run."""
    events = []
    if withheld and failures_of(outcomes):
        events.append(reporter.ending(("apply_end", "apply_failure"), outcomes, summary, still_open))
    elif published:
        events.append(reporter.event("apply_end", f"{published} model(s) published"))
    return [*events, reporter.ending(("run_end", "run_failure"), outcomes, summary, still_open)]


def failures_of(outcomes: Sequence[Outcome]) -> tuple[Failure, ...]:
    """Returns the blocking failures, each with the models that it blocked."""
    return tuple(
        replace(
            failure, blocked=tuple(sorted({other.model for other in outcomes if outcome.model in other.blocked_by}))
        )
        for outcome in outcomes
        for failure in outcome.failures
        if failure.blocking
    )


def tally(outcomes: Iterable[Outcome], waiting: Iterable[str] = ()) -> str:
    """Counts the outcomes in words, such as "3 built, 1 failed"."""
    outcomes = list(outcomes)
    counts = {
        "built": {outcome.model for outcome in outcomes if outcome.built},
        "failed": {outcome.model for outcome in outcomes if outcome.failed},
        "blocked": {outcome.model for outcome in outcomes if outcome.blocked_by},
        "waiting": set(waiting),
    }
    return ", ".join(f"{len(models)} {word}" for word, models in counts.items() if models) or "nothing to build"
