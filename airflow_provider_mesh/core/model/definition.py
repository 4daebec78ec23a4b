"""A model as plain data. It holds all that a build needs, so that state can run it when its file is gone."""

import re
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import force_setattr

from airflow_provider_mesh.core.common.errors import Location
from airflow_provider_mesh.core.common.time.units import Unit
from airflow_provider_mesh.core.model.kinds.base import Kind
from airflow_provider_mesh.core.model.kinds.registry import decode_kind
from airflow_provider_mesh.core.sql.lexer import Fragment

if TYPE_CHECKING:
    StoredKind = Kind
else:
    # msgspec decodes only a closed set of types. `Model` finishes the job with the registry.
    StoredKind = Any


class Audit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One use of an audit by one model."""

    name: str
    label: str
    """The name, numbered if the model uses it more than once."""
    key: str = ""
    """Changes when the rule does, so that the stored rows are checked again."""
    at: Location
    dialect: str
    arguments: dict[str, str] = {}
    blocking: bool = True
    query: Fragment | None = None
    """None for a built-in."""
    preamble: tuple[Fragment, ...] = ()
    reads: tuple[str, ...] = ()

    @property
    def uses_window(self) -> bool:
        """Whether it uses a time macro, and so may look at the batch's rows alone, whatever the model's kind."""
        texts = [*self.arguments.values(), *(part.text for part in (self.query, *self.preamble) if part)]
        return any(re.search(r"[@{]\s*(start|end)_", text, re.IGNORECASE) for text in texts)


class Signal(Struct, frozen=True):
    """A call of the project's Python function that says which of a model's intervals are ready to load."""

    name: str
    arguments: dict[str, str]


class Model(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model's query, kind, schedule and audits, as its file gives them."""

    name: str
    at: Location
    dialect: str
    kind: StoredKind

    query: Fragment | None = None
    function: str = ""
    """For a Python model, its function in the file `at.path`."""
    declaration: int = 0
    """Which of that file's models it is. Their functions may share a name."""
    function_returns_sql: bool = False
    seed: str = ""
    """For a seed, the path of its CSV in `files`."""
    before: tuple[Fragment, ...] = ()
    after: tuple[Fragment, ...] = ()
    on_publish: tuple[Fragment, ...] = ()
    columns: dict[str, str] = {}
    stamp: str = ""
    partitioned_by: tuple[str, ...] = ()

    variables: dict[str, Any] = {}
    secret_variables: tuple[str, ...] = ()
    """Names only. Their values come from the config at each run."""
    blueprint: dict[str, str] = {}
    jinja_macros: dict[str, str] = {}
    files: dict[str, str] = {}
    """The digest of each Python or CSV file that it needs."""

    parents: tuple[str, ...] = ()
    """Every other table that it reads, model or not."""
    starred: tuple[str, ...] = ()
    """The parents whose new columns would show in its own."""
    aliases: dict[str, str] = {}
    """The model that a name without a schema means."""
    reads_itself: bool = False
    uses_window: bool = False

    cron: str = "@daily"
    cron_tz: str = "UTC"
    unit: Unit = Unit.DAY
    start: str = ""
    end: str = ""
    lookback: int = 0
    batch_size: int | None = None
    allow_partials: bool = False
    signals: tuple[Signal, ...] = ()

    forward_only: bool = False
    disable_restatement: bool = False
    on_destructive_change: str = "error"
    on_additive_change: str = "allow"
    auto_restatement_cron: str = ""
    auto_restatement_intervals: int | None = None

    audits: tuple[Audit, ...] = ()
    display_name: str = ""
    owner: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    grains: tuple[tuple[str, ...], ...] = ()
    lint: dict[str, str] = {}
    """`allow`, `deny` or `ignore`, by the code or name of a rule in lower case."""
    plain: bool = False
    """Whether it comes from a file with a SELECT and no MODEL block."""

    def __post_init__(self) -> None:
        if isinstance(self.kind, dict):
            force_setattr(self, "kind", decode_kind(self.kind))

    @property
    def has_sql(self) -> bool:
        """Whether its rows come from a query, be it written in SQL or returned by Python."""
        return self.query is not None or self.function_returns_sql

    @property
    def windowed(self) -> bool:
        """Whether a batch gives only the rows of its own span. Otherwise one batch gives them all."""
        return bool(self.kind.time) or (self.kind.incremental and self.uses_window)

    @property
    def accumulates(self) -> bool:
        """Whether a batch builds on the rows that it replaces, so that the same batch twice would count twice."""
        return self.kind.accumulates or (self.reads_itself and not self.kind.time)

    @property
    def keeps_history(self) -> bool:
        """Whether it has rows that even a rebuild from its start could not bring back."""
        return self.kind.keeps_history or (self.accumulates and not self.windowed)

    @property
    def has_history(self) -> bool:
        """Whether its table may hold rows that a new one would not get."""
        return self.kind.stores_rows and (self.keeps_history or self.forward_only)

    @property
    def has_own_code(self) -> bool:
        """Whether statements or Python run with its query, which may set or create anything."""
        statements = (*self.before, *self.after)
        has_python = self.files.keys() - {self.seed}
        return bool(has_python) or any(not statement.text.lower().startswith("@def") for statement in statements)

    @property
    def counts_twice(self) -> bool:
        """Whether an interval that is loaded on top of its own rows would count twice."""
        return not self.kind.is_idempotent or (self.accumulates and self.windowed)

    @property
    def can_replay(self) -> bool:
        """Whether an interval may be loaded again. Otherwise the model gets each once, oldest first."""
        return not (self.kind.keeps_history or self.accumulates)

    @property
    def can_recompute(self) -> bool:
        """Whether loaded intervals are computed again when a parent's rows change, or a backfill asks."""
        return self.can_replay and not self.disable_restatement

    @property
    def order_matters(self) -> bool:
        """Whether its intervals must be loaded oldest first."""
        return self.windowed and (self.kind.order_matters or self.reads_itself or not self.can_replay)

    @property
    def replays_at_once(self) -> bool:
        """Whether a replay must be committed whole, as between its batches readers would see outdated values."""
        return self.windowed and self.kind.order_matters and self.can_replay
