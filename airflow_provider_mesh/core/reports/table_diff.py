"""How two tables differ: in their columns, in their rows, and column by column where a key pairs the rows up."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff
from airflow_provider_mesh.core.warehouse.writes import SOURCE, TARGET


@dataclass(frozen=True, kw_only=True)
class DiffOptions:
    """The options of `mesh table_diff`."""

    key: tuple[str, ...] = ()
    skip_columns: tuple[str, ...] = ()
    where: str = ""
    decimals: int = 3
    """Floating-point values are rounded to so many places."""
    sample_rows: int = 0


class Sample(Struct, frozen=True):
    """Some of the rows that differ in one way, as text."""

    title: str
    header: list[str]
    rows: list[tuple[str | None, ...]]


class TableDiff(Struct, frozen=True, kw_only=True):
    """How two tables differ. `paired` counts the rows that both have, and `identical` those that also agree."""

    subject: str
    note: str = ""
    columns: SchemaDiff | None = None
    """From source to target. None if the note says why nothing was compared."""
    source_rows: int = 0
    target_rows: int = 0
    key: tuple[str, ...] = ()
    """Without one, only rows that are equal in every shared column pair up."""
    paired: int = 0
    identical: int = 0
    matches: dict[str, int] = {}
    """By column, the pairs that agree."""
    samples: tuple[Sample, ...] = ()


def diff_environments(
    session: Session, source: str, target: str, selectors: Collection[str], options: DiffOptions
) -> Iterator[TableDiff]:
    """Yields how each selected model differs between two environments."""
    old, new = (ModelGraph.published(session.state, name) for name in (source, target))
    both = ModelGraph(session.state, old.snapshots | new.snapshots, target)
    if not (chosen := both.select(selectors)):
        raise MeshError(f"no model of {source} or {target} matches {', '.join(selectors)}.")
    for name in sorted(chosen):
        stored = [graph for graph in (old, new) if name in graph.snapshots and graph.model(name).kind.has_relation]
        if len(stored) == 1:
            yield TableDiff(subject=name, note=f"only {stored[0].environment} has it")
        elif stored and old.table_key(name) == new.table_key(name):
            yield TableDiff(subject=name, note="both show the same table")
        elif stored:
            model = new.model(name)
            grain = next(iter(model.grains), () if model.keeps_history else model.kind.unique_by)
            yield _Comparison(session.warehouse, old.table(name), new.table(name), options).run(name, grain)


def diff_tables(session: Session, source: str, target: str, options: DiffOptions) -> TableDiff:
    """Returns how two tables differ."""
    warehouse = session.warehouse
    old, new = (names.table(names.read_key(name, warehouse.dialect, warehouse.catalog)) for name in (source, target))
    return _Comparison(warehouse, old, new, options).run(f"{source}:{target}", ())


class _Comparison:
    def __init__(self, warehouse: Warehouse, source: exp.Table, target: exp.Table, options: DiffOptions) -> None:
        self._warehouse, self._options = warehouse, options
        self._rows = {SOURCE: sql.everything(source), TARGET: sql.everything(target)}
        if options.where:
            condition = sql.parse(options.where, warehouse.dialect)
            self._rows = {side: rows.where(condition) for side, rows in self._rows.items()}
        self._columns = {side: warehouse.columns(rows) for side, rows in self._rows.items()}
        self._old, self._new = (
            {name.lower(): kind for name, kind in found.items()} for found in self._columns.values()
        )
        self._spellings = {side: {name.lower(): name for name in found} for side, found in self._columns.items()}
        skipped = {sql.find_column(name, self._old | self._new, "column to skip") for name in options.skip_columns}
        self._shared = [name for name in self._new if name in self._old and name not in skipped]

    def run(self, subject: str, grain: tuple[str, ...]) -> TableDiff:
        """Compares the tables by the given key, or else by the grain, or by whole rows if that is not unique."""
        shared = dict.fromkeys(self._shared, "")
        key = tuple(sql.find_column(name, shared, "key") for name in self._options.key)
        note = ""
        if not key and {name.lower() for name in grain} <= shared.keys():
            key = tuple(name.lower() for name in grain)
        if key and any(self._repeats(side, key) for side in self._rows):
            key, note = (), f"({', '.join(key)}) is not unique, so whole rows are compared"
        diff = TableDiff(
            subject=subject,
            note=note or ("" if key else "there is no grain and no --on, so whole rows are compared"),
            columns=SchemaDiff.between(self._columns[SOURCE], self._columns[TARGET], self._warehouse.dialect),
            source_rows=self._count(self._rows[SOURCE]),
            target_rows=self._count(self._rows[TARGET]),
            key=key,
        )
        if not self._shared:
            return replace(diff, note="they have no column in common")
        return self._by_key(diff) if key else self._by_whole_rows(diff)

    def _by_key(self, diff: TableDiff) -> TableDiff:
        same_key = exp.and_(*map(self._agree, diff.key))
        others = [name for name in self._shared if name not in diff.key]
        all_agree = exp.and_(exp.true(), *map(self._agree, others))

        def pairs(*shown: exp.Expr) -> exp.Select:
            return sql.select(shown, self._rows[SOURCE], SOURCE).join(sql.source(self._rows[TARGET], TARGET), same_key)

        def keys_of(side: str) -> list[exp.Column]:
            return [self._column(name, side) for name in diff.key]

        def alone(side: str, other: str) -> exp.Select:
            partner = exp.Exists(this=sql.everything(self._rows[other], other).where(same_key))
            return sql.everything(self._rows[side], side).where(exp.not_(partner)).order_by(*keys_of(side))

        tallies = [
            exp.Count(this=exp.case().when(condition, "1")) for condition in (all_agree, *map(self._agree, others))
        ]
        [(paired, identical, *counts)] = self._warehouse.fetch(pairs(sql.count(), *tallies))
        matches = dict(zip(others, counts, strict=True))
        keys = keys_of(SOURCE)
        differing = [name for name in others if matches[name] < paired]
        values = [
            self._column(name, side).as_(f"{name} ({side})", quoted=True) for name in differing for side in self._rows
        ]
        changed = pairs(*keys, *values).where(exp.not_(all_agree)).order_by(*keys)
        samples = self._samples(alone(SOURCE, TARGET), alone(TARGET, SOURCE), changed)
        return replace(diff, paired=paired, identical=identical, matches=matches, samples=samples)

    def _by_whole_rows(self, diff: TableDiff) -> TableDiff:
        old, new = (
            sql.select([self._value(name, side).as_(name, quoted=True) for name in self._shared], rows, side)
            for side, rows in self._rows.items()
        )
        removed, added = old.except_(new, distinct=False), new.except_(old, distinct=False)
        paired = diff.source_rows - self._count(removed)
        return replace(diff, paired=paired, identical=paired, samples=self._samples(removed, added))

    def _agree(self, name: str) -> exp.Expr:
        return exp.NullSafeEQ(this=self._value(name, SOURCE), expression=self._value(name, TARGET))

    def _column(self, name: str, side: str) -> exp.Column:
        return sql.column(self._spellings[side][name], side)

    def _value(self, name: str, side: str) -> exp.Expr:
        column = self._column(name, side)
        old, new = (sql.data_type(kinds[name], self._warehouse.dialect) for kinds in (self._old, self._new))

        def both_are(family: Iterable[exp.DType]) -> bool:
            return old.is_type(*family) and new.is_type(*family)

        if both_are(exp.DataType.NUMERIC_TYPES) and any(kind.is_type("float", "double") for kind in (old, new)):
            return exp.Round(this=exp.cast(column, "double"), decimals=exp.convert(self._options.decimals))
        is_comparable = old == new or both_are(exp.DataType.NUMERIC_TYPES) or both_are(exp.DataType.TEMPORAL_TYPES)
        return sql.comparable(column, old) if is_comparable else exp.cast(column, "text")

    def _repeats(self, side: str, key: tuple[str, ...]) -> bool:
        values = [sql.unqualified(self._value(name, side)) for name in key]
        # The base class's query is exact. An adapter's quicker one may answer yes when in doubt.
        return Warehouse.may_repeat(self._warehouse, self._rows[side], values)

    def _count(self, rows: exp.Query) -> int:
        return int(self._warehouse.fetch(sql.select([sql.count()], rows))[0][0])

    def _samples(self, *queries: exp.Query) -> tuple[Sample, ...]:
        titles = ("Only in the source", "Only in the target", "Differing")
        samples = (
            Sample(title, *self._warehouse.fetch_text(query.limit(self._options.sample_rows)))
            for title, query in zip(titles, queries, strict=False)
            if self._options.sample_rows
        )
        return tuple(sample for sample in samples if sample.rows)
