"""The records of the state. A change to any of these, or to `Model`, is a new format: see `migrations`.

A "whole table" is a model that is not loaded by interval, such as a FULL one. A "reader" is a model that selects from
another. A table is "live" while its environment shows it.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.audits.results import EXPIRY, AuditResult
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.environments import PROD, Policy
from airflow_provider_mesh.core.common.time.spans import EARLIEST, Span, Spans, subtract, union
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql import names


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The base of all records: immutable, and stored without the fields that have their defaults."""


class Read(Record, frozen=True, kw_only=True):
    """Which rows of a table a batch of its reader can depend on."""

    how: Literal["by_time", "as_of", "everything", "unseen"]
    """`by_time` filters on the batch's span, `as_of` has no time filter, `everything` has one that cannot be
    followed, and `unseen` does not show in SQL."""
    column: str = ""
    back: int | None = 0
    """The batch [start, end) reads the rows whose column is in [start - back, end + ahead). None is no bound."""
    ahead: int | None = 0
    joined: bool = False
    """True if the bounds come only through a comparison with a column of another table."""


class Input(Record, frozen=True, kw_only=True):
    """A table that a version's rows are computed from, directly or through views."""

    version: str
    reads: tuple[Read, ...]
    observed: bool = False
    """True if `reads` come from the queries that a Python model was seen to send."""


class Version(Record, frozen=True, kw_only=True):
    """One table of one model."""

    id: str
    model: str
    definition: str
    """The digest of the model that fills it. A forward-only change replaces this and keeps the table."""
    inputs: dict[str, tuple[str, ...]] = {}
    """For each parent, the versions with which it has been published or previewed."""
    upstream: dict[str, Input] = {}
    """The parents' tables from which its rows were computed, and how it reads each."""
    sources: tuple[str, ...] = ()
    """The tables that no model fills and that it reads, directly or through views."""
    through: tuple[str, ...] = ()
    """The models further up on which its time filter lands, through a whole table that it reads."""
    reads_source: bool = True
    """True if it reads a source, even through views and whole tables. It may then hold rows that are gone there."""
    analysed: str = ""
    """The fingerprint for which the four fields above were worked out."""
    unfollowed: tuple[str, ...] = ()
    """The parents whose new tables apply only to later intervals, after a forward-only change. Analysis clears it."""
    preview: str = ""
    """Why prod may not use it. Empty if it may."""
    preview_of: str = ""
    """The fingerprint of the prod model whose table it is a copy of."""
    copy_of: str = ""
    """The table whose rows it starts with."""
    previews_forward_only: bool = False
    was_live: bool = False

    @property
    def table(self) -> str:
        """The name of its physical table."""
        return names.physical(self.model, self.id)


class HeldBatch(Record, frozen=True, kw_only=True):
    """A batch that was rolled back, and why."""

    span: Span
    results: tuple[AuditResult, ...] = field(name="verdicts")
    run: str
    environments: tuple[str, ...] = (PROD,)
    """The environments that have tried it. They may share a version that none of them has published."""
    reported: tuple[str, ...] = ()
    since: int = 0
    """When it first failed in just this way. Nobody can have meant to accept it before then."""

    @property
    def is_for_expiry(self) -> bool:
        """Tells whether it is held because it would lose rows that its source no longer has."""
        return any(result.key == EXPIRY for result in self.results)

    def fails_as(self, span: Span | None, results: Iterable[AuditResult]) -> bool:
        """Tells whether these are its failures over again. A whole table gives no span."""
        before, now = ({result.key: result.findings for result in found} for found in (self.results, results))
        return before == now and span in (None, self.span)


class Acceptance(Record, frozen=True, kw_only=True):
    """A person's permission to let through, once, the audit failure that they were shown."""

    key: str
    audit: str
    span: Span
    by: str
    at: int
    environment: str = PROD
    rows: int = 0
    digests: tuple[str, ...] = ()
    cannot_run: bool = False
    """True if the audit itself is broken, so that it is skipped."""
    spent: bool = False
    run: str = ""
    """The run that used it up."""
    withdrew: bool = False
    """True if the person gave the batch up instead, and the stored rows stayed."""


REFRESH = (Span(EARLIEST, EARLIEST + 1),)
"""Makes a whole table stale, and names no interval that its own readers would have to redo."""


class TableState(Record, frozen=True, kw_only=True):
    """What a version's table holds. It commits with the rows."""

    created: bool = False
    loaded: Spans = ()
    stale: Spans = ()
    """The intervals that are loaded, but have to be loaded again."""
    marks: int = 0
    """Counts the times that something was marked as stale, so that a batch notices a mark made while it ran."""
    partial_until: int = EARLIEST
    provisional: Spans = ()
    """The intervals that a preview loaded from inputs that may have been incomplete. Prod computes them again."""
    unsignalled: Spans = ()
    """The intervals that are due, but that a signal has said are not ready."""
    outdated: bool = False
    """True for a whole table whose parent has new rows. It takes them in at its next cron tick."""
    lagging: dict[str, int] = {}
    """For a whole table: the ancestors that were behind at its last refresh, each with how far it was complete."""
    sources_began: dict[str, int] = {}
    """For a keyed model: the time of the first row that it read in each source, by `table.column`."""
    loaded_since: dict[str, tuple[Span, ...]] = {}
    """For each parent's table that it has left without being rebuilt, the intervals that it has loaded since."""
    reset: bool = False
    """True if the next batch starts from an empty table."""
    reset_by_name: bool = False
    """True if a person asked for that by naming this model, not one of its ancestors."""
    holds: tuple[HeldBatch, ...] = ()
    """The held batches, oldest first."""
    accepted: tuple[Acceptance, ...] = ()
    audited: tuple[str, ...] = ()
    """The audits that have passed all loaded rows, except those in `unchecked`."""
    unchecked: dict[str, tuple[Span, ...]] = {}
    """By audit, the batches that its sensor has yet to pass."""
    failing: tuple[AuditResult, ...] = ()
    """The audits that its stored rows are known to fail."""
    failing_since: dict[str, int] = {}
    """For each of those, when it first failed in just this way."""
    passed_in: str = ""
    """For a view or a source: the latest run in which all of its blocking audits passed."""
    restated_at: int = 0
    executed_at: int = 0
    unrecorded: str = ""
    """The checkpoint to restore if a batch was published outside a transaction and never recorded here."""

    @property
    def end(self) -> int:
        """The end of the last loaded interval."""
        return self.loaded[-1].end if self.loaded else EARLIEST

    @property
    def done(self) -> Spans:
        """The intervals that are loaded and not stale."""
        return subtract(self.loaded, self.stale)

    @property
    def is_held_for_expiry(self) -> bool:
        """Tells whether this unpublished table lacks rows that prod's has, so that it may not replace that one."""
        return any(result.key == EXPIRY for result in self.failing)

    def under(self, model: Model) -> "TableState":
        """Returns this state without the work that this definition would never do, or results of audits it lacks."""
        own = {EXPIRY, *(audit.key for audit in model.audits)}
        table = replace(self, failing=tuple(result for result in self.failing if result.key in own))
        if model.can_replay or self.reset or not self.stale:
            return table
        return replace(table, stale=(), holds=tuple(hold for hold in self.holds if hold.span.start >= self.end))

    def with_failing(self, results: Iterable[AuditResult], now: int) -> "TableState":
        """Returns this state with these as the failures of its stored rows."""
        failing, before = tuple(results), {result.key: result.findings for result in self.failing}
        since = {
            result.key: self.failing_since.get(result.key, 0) if before.get(result.key) == result.findings else now
            for result in failing
        }
        return replace(self, failing=failing, failing_since=since)

    def failed_after(self, moment: int) -> list[AuditResult]:
        """Returns the failures that nobody can have seen by that moment."""
        held = [result for hold in self.holds if hold.since > moment for result in hold.results]
        return held + [result for result in self.failing if self.failing_since.get(result.key, 0) > moment]

    def emptied(self) -> "TableState":
        """Returns this state marked so that the next batch starts from an empty table."""
        return replace(self, stale=self.loaded, reset=bool(self.loaded), marks=self.marks + 1)


class Snapshot(Record, frozen=True, kw_only=True):
    """Which version and definition of a model an environment or a run uses."""

    version: str
    definition: str
    fingerprint: str = field(name="stamp")
    """Changes whenever its query, or that of any ancestor, does."""
    reads: dict[str, str] = {}
    """The fingerprint of each parent that is a model."""
    after: tuple[str, ...] = ()
    """Other models that its audits read, which are built first."""
    late: dict[str, tuple[str, ...]] = {}
    """The audits that read a descendant, with the models that each waits for."""

    @property
    def on_copy(self) -> "Snapshot":
        """The snapshot of the copy on which a change is tried before it is published."""
        return replace(self, version=digest(["trial", self.version, self.fingerprint, self.definition])[:12])


Snapshots = dict[str, Snapshot]


def snapshots_id(snapshots: Snapshots) -> str:
    """Returns the name under which a set of snapshots is stored."""
    return digest(dict(sorted(snapshots.items())))


class Environment(Record, frozen=True, kw_only=True):
    """What one environment, such as prod, has published."""

    name: str
    revision: int = 0
    snapshots_id: str = field(default="", name="lineup")
    previous: str = ""
    views: tuple[str, ...] = ()
    """The models that have a view here."""
    switching: tuple[str, ...] = ()
    """The models whose views an unfinished promotion may have changed, where no transaction could undo that."""
    window: Span | None = None
    include_unmodified: bool = False
    applied: dict[str, dict[str, str]] = {}
    """For each DAG, the definitions that its files had when it last applied them."""
    promoted_at: int = 0
    used_at: int = 0
    invalidated: bool = False

    def is_same_as(self, snapshots_id: str, window: Span | None, include_unmodified: bool) -> bool:
        """Tells whether it shows these snapshots already, with these settings."""
        wanted = (snapshots_id, window, include_unmodified)
        return not self.invalidated and wanted == (self.snapshots_id, self.window, self.include_unmodified)


class Run(Record, frozen=True, kw_only=True):
    """What one plan decided. Its tasks read this, never the files."""

    id: str
    environment: str
    revision: int
    """The environment's revision when this run was planned or last promoted."""
    snapshots_id: str = field(name="lineup")
    base: str
    created_at: float
    now: int
    until: int | None = None
    ignore_cron: bool = False
    advance: bool = True
    """These three are as in `Request`."""
    wanted: dict[str, Span] = {}
    """For each model, the span from its start to where this run takes it."""
    selected: tuple[str, ...] | None = None
    refused: dict[str, str] = {}
    allow_destructive: tuple[str, ...] = ()
    allow_additive: tuple[str, ...] = ()
    deferred: tuple[str, ...] = ()
    """Prod's own tables that a change touches. They are written only once it is published or withheld."""
    forward: dict[str, tuple[str, ...]] = {}
    """The deferred models whose change is forward-only, each with its future `Version.unfollowed`."""
    tried: tuple[str, ...] = ()
    """The models that are run on copies before the change is published, even if nothing is due."""
    copied: tuple[str, ...] = ()
    """The models that its latest trial has copied."""
    altered: dict[str, dict[str, str]] = {}
    """The columns that a kept table will have once its change is published."""
    narrowed_to: Span | None = None
    """The window outside which the run loads no intervals."""
    prod_reached: int = EARLIEST
    """For another environment: the time of prod's latest batch."""
    take_over: bool = False
    cosmetic: bool = False
    """True if no model differs but in layout, so that there is nothing to roll back."""
    window: Span | None = None
    include_unmodified: bool = False
    dag: str = ""
    """The DAG that planned it. Empty for the command line."""
    files: dict[str, str] = {}
    """The definitions that the DAG's files had."""
    all_or_nothing: bool = False
    is_apply: bool = False
    """True if a person asked for these versions, by `mesh plan` or `mesh rollback`."""
    attempt: int = 0
    generation: int = 0
    """Rises when the run is cleared and planned again. Only the batches of its latest generation count as its own."""
    announced: dict[str, int] = {}
    """By physical table, how many of those batches have gone into an asset update."""

    @property
    def policy(self) -> Policy:
        """How its change is applied."""
        return Policy.MANUAL if self.all_or_nothing else Policy.AUTOMATIC

    @property
    def due_until(self) -> int:
        """The moment by which an interval has to be over to be due."""
        return self.now if self.until is None else self.until

    def includes(self, name: str) -> bool:
        """Tells whether the model is selected for this run."""
        return name in self.wanted and (self.selected is None or name in self.selected)


class DagRuns(Record, frozen=True, kw_only=True):
    """The runs of one DAG that its other runs have to know of, by id."""

    latest: str = ""
    """The one that was planned last."""
    furthest: str = ""
    """The one that makes the latest intervals due."""
    open: tuple[str, ...] = ()
    """Those that have not been promoted since they were planned."""


BatchResult = Literal["committed", "held", "failed", "tried", "cleared"]
"""`tried` passed on a copy. `cleared` is no batch: it notes that a person had the task's batches done again."""


class BatchRecord(Record, frozen=True, kw_only=True):
    """One try of one batch, with times in UTC. These are only ever added, and go when their run is forgotten."""

    model: str
    version: str
    result: BatchResult
    span_start: datetime
    span_end: datetime
    row_count: int
    seconds: float
    finished_at: datetime
    attempt: int
    generation: int


class BatchTotals(Record, frozen=True, kw_only=True):
    """The sum of the batches that one run has committed of one model."""

    built: Spans = ()
    rows: int = 0
    seconds: float = 0


class AssetUpdate(Record, frozen=True, kw_only=True):
    """New rows of a model, for its asset event."""

    spans: Spans = ()
    rows: int = 0
    emitted_by: str = field(default="", name="told_by")

    def __add__(self, other: "AssetUpdate") -> "AssetUpdate":
        return AssetUpdate(spans=union(self.spans, other.spans), rows=self.rows + other.rows)


class LastBuild(Record, frozen=True, kw_only=True):
    """The latest run of one DAG that gave a model new rows."""

    run: str = ""
    at: int = 0
    totals: BatchTotals = field(default=BatchTotals(), name="step")
    is_late: bool = False
    """True if something other than the model's own task built it, such as `promote`."""
    update: AssetUpdate | None = field(default=None, name="news")
    warnings: tuple[str, ...] = ()
    """What the checks found when the model last changed."""


class Table(NamedTuple):
    """One of the state's tables."""

    record: Any
    by_content: bool = False
    """True if its records are named by their digest, so that a cached one is never out of date."""


TABLES = {
    "definitions": Table(Model, by_content=True),
    "files": Table(str, by_content=True),
    "lineups": Table(Snapshots, by_content=True),
    "environments": Table(Environment),
    "runs": Table(Run),
    "notes": Table(str),
    "versions": Table(Version),  # By model and version, as is the next.
    "ledgers": Table(TableState),
    "readers": Table(str),  # By the table that is read and the reader's version. It holds the reader's model.
    "batches": Table(BatchRecord),  # By run and an id.
    "last_builds": Table(LastBuild),  # By environment and DAG, and model.
}
"""The state's tables, by the name that each has in the warehouse."""
