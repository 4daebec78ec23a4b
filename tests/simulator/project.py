"""A project as plain data. Every table has the columns of `Row`, so a model of any kind can read any other."""

from dataclasses import dataclass
from typing import NamedTuple

EVENTS, RATES = SOURCES = ("raw.events", "raw.rates")
BAD = -1_000_000
"""A value that fails the audits, and is still negative after any sum."""

UNSTORED = {"view", "embedded"}
KEYED = {"unique_key", "accumulating", "self_keyed"}
SCD2 = {"scd2_by_time", "scd2_by_column", "scd2_snapshot"}
APPEND_ONLY = {"unmanaged", *SCD2}
ORDERED = {"accumulating", "self_keyed", *APPEND_ONLY}
"""The kinds whose result depends on what they already hold."""
FORWARD_ONLY = {"by_partition", *APPEND_ONLY}
WINDOWED = {"time_range", "unique_key", "by_partition", *ORDERED} - {"scd2_snapshot"}
"""The kinds whose query reads only its batch's share of the parent."""


class Row(NamedTuple):
    id: int
    t: int
    """The time column."""
    u: int
    """Another date."""
    v: int
    rev: int = 0
    """The revision of the code that computed the row."""
    w: int | None = None
    """What a join found. Readers do not pass it on."""
    closed: bool = False
    """True for an SCD2 version that has a `valid_to`."""


@dataclass(frozen=True)
class Model:
    name: str
    kind: str
    start: str
    parent: str = ""
    shape: str = "copy"
    """Its query: a key of `files.QUERIES` and of `meaning.SHAPES`."""
    joined: str = ""
    joins_by_time: bool = False
    filters_on: str = "timestamps"
    star: bool = False
    """Reads its parent through a `SELECT *`."""
    python: bool = False
    cron: str = "@daily"
    zone: str = "UTC"
    lookback: int = 0
    batch_size: int = 0
    signal: bool = False
    audit: str = ""
    """`blocking` or `warning` for one that refuses negative values, or `not_empty`."""
    disable_restatement: bool = False
    revision: int = 0
    """Is added to `v`, so that a new revision changes the rows of every reader."""
    broken: bool = False
    padding: int = 0
    """Changes the query's text, and not its rows."""
    extra_column: bool = False
    owner: str = "ann"
    indexed: bool = False

    @property
    def parents(self):
        return [name for name in (self.parent, self.joined) if name]

    @property
    def offset(self):
        return BAD if self.broken else self.revision

    @property
    def columns(self):
        return {
            *("id", "t", "u", "v", "rev"),
            *(["w"] if self.joined else []),
            *(["x"] if self.extra_column else []),
            *(["valid_from", "valid_to"] if self.kind in SCD2 else []),
        }


def ancestors(models, name):
    """The names of all that a model reads, sources included. `models` maps names to models, parents first."""
    parents = models[name].parents if name in models else []
    return {*parents, *(ancestor for parent in parents for ancestor in ancestors(models, parent))}


def with_descendants(models, names):
    return [name for name in models if name in names or ancestors(models, name) & set(names)]


def origin(models, name, through=UNSTORED):
    """Follows a relation up through views. Returns the source or table that is reached, and the views on the way."""
    passed = []
    while name in models and models[name].kind in through:
        passed.append(models[name])
        name = models[name].parent
    return name, passed
