"""What happened in a run, as plain data. Tasks and the command line build these and hand them to the router."""

from datetime import datetime
from typing import Literal, NamedTuple, get_args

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
    "accepted",
    "digest",
]
KINDS: tuple[EventKind, ...] = get_args(EventKind)
FAILURE_KINDS = frozenset(kind for kind in KINDS if kind.endswith("_failure"))
STEPS = frozenset({"plan", "promote", "run", "apply", "migration"})
"""The subjects of the failures that belong to no model."""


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
    is_mistake: bool = False
    """True for a mistake in the form that started the run. Whoever made it sees it, and nobody is alerted."""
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
    resolution: str = ""
    """How it has ended, if not by passing. Webhooks get this in the message alone."""

    @property
    def interval(self) -> str:
        """Returns the span as text, or "" if there is none."""
        return str(self.span or "")

    def follows_the_end_of(self, earlier: "Failure") -> bool:
        """Tells whether this failure is new, as the model has since loaded the interval where `earlier` stopped it."""
        stopped = intersect(earlier.owed, [earlier.span or ALWAYS])
        return bool(stopped and self.owed) and not intersect(self.owed, [Span(stopped[0].start, stopped[0].start + 1)])


class Accepted(NamedTuple):
    """A person's decision on a failed audit, once it has taken effect."""

    model: str
    audit: str
    span: Span
    by: str
    rows: int
    withdrew: bool

    def __str__(self) -> str:
        if self.withdrew:
            return f"Withdrawn by {self.by}: the stored rows stay"
        rows = f", with {self.rows:,} failing {'row' if self.rows == 1 else 'rows'}" if self.rows else ""
        return f"Accepted by {self.by}{rows}"


class OpenFailures(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the state shows to be still wrong. It keeps a failure open even if the model's task has passed."""

    missing: dict[str, Spans] = field(default_factory=dict, name="undone")
    """Each model's missing intervals. `ALWAYS` for a table that is refreshed in full and is behind."""
    audits: tuple[tuple[str, str], ...] = ()
    """Each (model, audit) that holds a batch, or that stored rows fail."""
    accepted: tuple[Accepted, ...] = ()
    """These end a failure, but are no recovery."""
    changes: tuple[str, ...] = ()
    """The models with a change that was planned, and is neither published nor given up."""
    untried: tuple[str, ...] = ()
    """The models that wait, and have built nothing in this run. A failure that names no interval may still stand."""
    models: dict[str, tuple[str, ...]] | None = None
    """Each model that is published or planned, with its audits. A failure of any other is over. None if not known."""

    def knows(self, failure: Failure) -> bool:
        """Tells whether what has failed still exists, as far as is known."""
        if self.models is None or failure.subject in STEPS:
            return True
        return failure.subject in self.models and failure.audit in (None, *self.models[failure.subject])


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
    stays_red: bool = False
    """True if Airflow will call the run failed whatever this says, as its red `report` was not cleared."""


class Alert(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An event as one target gets it: with only the failures that concern that target."""

    id: str
    """Stays the same when delivery is tried again, so that a receiver can drop a repeat."""
    event: Event
    failing_since: datetime | None = None
    """Set on a reminder."""
