"""What happened in a run, as plain data. Tasks and the command line build these and hand them to the router."""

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
    """One thing that went wrong: a model's query, one of its audits, or a step that belongs to no model.

    Its field names are public: they are the keys of a webhook's JSON, and are hashed into an alert's id.
    """

    subject: str
    """The model's name, or the step's, such as `plan`."""
    cause: str
    traceback: str = ""
    is_expected: bool = False
    """True if the cause says it all, and the traceback shows only the engine. Webhooks do not get this field."""
    span: Span | None = None
    owner: str | None = None
    tags: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()
    next_step: str = ""
    log_url: str | None = None
    is_of_change: bool = False
    """True if an unpublished version failed. A good run of the published one then does not end the failure."""
    owed: Spans = ()
    """The published table's missing intervals. For a table that is refreshed in full, the time since it last was."""
    audit: str | None = None
    blocking: bool = True
    rows: int | None = None
    sql: str = ""
    sample: tuple[dict[str, str | None], ...] = ()
    """Offending rows. Empty unless the project opts in."""

    @property
    def interval(self) -> str:
        """Returns the span as text, or "" if there is none."""
        return str(self.span or "")

    def follows_the_end_of(self, earlier: "Failure") -> bool:
        """Tells whether this failure is new, as the model has since loaded the interval where `earlier` stopped it."""
        stopped = intersect(earlier.owed, [earlier.span or ALWAYS])
        return bool(stopped and self.owed) and not intersect(self.owed, [Span(stopped[0].start, stopped[0].start + 1)])


class OpenFailures(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the state shows to be still wrong. It keeps a failure open even if the model's task has passed."""

    missing: dict[str, Spans] = field(default_factory=dict, name="undone")
    """Each model's missing intervals. `ALWAYS` for a table that is refreshed in full and is behind."""
    audits: tuple[tuple[str, str], ...] = ()
    """Each (model, audit) that holds a batch, or that stored rows fail."""
    accepted: tuple[tuple[str, str, Span], ...] = ()
    """Each (model, audit, span) that a person has accepted. That ends a failure, but is no recovery."""
    changes: tuple[str, ...] = ()
    """The models with a change that was planned, and is neither published nor given up."""


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that happened in a run or a command, and that a target can subscribe to."""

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
