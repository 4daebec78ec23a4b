"""What happened, as plain data. Both shells build these and hand them to the router."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct, field

from airflow_provider_mesh.core.common.time.spans import ALWAYS, Span, Spans, intersect

EventKind = Literal[
    "apply_start",
    "apply_end",
    "apply_failure",
    "run_start",
    "run_end",
    "run_failure",
    "migration_start",
    "migration_end",
    "migration_failure",
    "audit_failure",
    "recovered",
    "digest",
]
KINDS: tuple[EventKind, ...] = get_args(EventKind)
FAILURE_KINDS = frozenset(kind for kind in KINDS if kind.endswith("_failure"))


class Failure(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that went wrong: a model's query, one of its audits, or a step that belongs to no model."""

    subject: str
    """The model's name, or the step's, such as `plan`."""
    cause: str
    traceback: str = ""
    span: Span | None = None
    owner: str | None = None
    tags: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()
    next_step: str = ""
    log_url: str | None = None
    is_of_change: bool = False
    """It befell a version that is not published, so that a good run of the published one does not end it."""
    owed: Spans = ()
    """What the published table had yet to load. For a whole table, the time since its last refresh."""
    audit: str | None = None
    blocking: bool = True
    rows: int | None = None
    sql: str = ""
    sample: tuple[dict[str, str | None], ...] = ()
    """Offending rows. Empty unless the project opts in."""

    @property
    def interval(self) -> str:
        return str(self.span or "")

    def follows_the_end_of(self, earlier: "Failure") -> bool:
        """Whether the model has loaded the place where the earlier failure stopped it."""
        stopped = intersect(earlier.owed, [earlier.span or ALWAYS])
        return bool(stopped and self.owed) and not intersect(self.owed, [Span(stopped[0].start, stopped[0].start + 1)])


class OpenFailures(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the state says against the end of a failure, whatever else of that model has passed."""

    missing: dict[str, Spans] = field(default_factory=dict, name="undone")
    """The intervals that each model still lacks. All time for a whole table that is behind."""
    audits: tuple[tuple[str, str], ...] = ()
    """Each (model, audit) that holds a batch, or that stored rows fail."""
    accepted: tuple[tuple[str, str, Span], ...] = ()
    """Each (model, audit, span) that a person has put up with. That ends a failure, but is no recovery."""
    changes: tuple[str, ...] = ()
    """The models with a change that was planned, and is neither published nor given up."""


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: EventKind
    project: str
    environment: str
    at: datetime
    run_id: str
    """The same for every event of one DAG run or one command."""
    summary: str = ""
    url: str | None = None
    failures: tuple[Failure, ...] = ()
    passed: tuple[str, ...] = ()
    """On the event that ends a run: the models and steps that ran and passed, so that their failures are over."""
    passed_audits: tuple[tuple[str, str], ...] = ()
    """Likewise, each (model, audit) that was evaluated and passed."""
    open: OpenFailures = OpenFailures()


class Alert(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An event as one target gets it: with only the failures that concern that target."""

    id: str
    """Stays the same when delivery is tried again, so that a receiver can drop a repeat."""
    event: Event
    failing_since: datetime | None = None
    """Set on a reminder."""
