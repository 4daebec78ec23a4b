"""What a model reads of each table above it. It is worked out once, and drives waiting, staleness and previews."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.graph import traverse
from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.planning.time_filters import sample_batch, time_reads
from airflow_provider_mesh.core.render.renderer import Rendering, TableResolver
from airflow_provider_mesh.core.sql import names, references
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.records import Input, Read
from airflow_provider_mesh.core.state.resolver import SchemaResolver

Reads = dict[str, tuple[Read, ...]]

AS_OF, EVERYTHING, UNSEEN = Read(how="as_of"), Read(how="everything"), Read(how="unseen")
_NAMED_IN_DEPENDS_ON = Read(how="by_time", back=None)


class Upstream(NamedTuple):
    """What a model reads. `Version` stores these fields, with `inputs` as its `upstream`."""

    inputs: dict[str, Input]
    sources: tuple[str, ...]
    through: tuple[str, ...]
    reads_source: bool


def upstream_of(graph: ModelGraph, schemas: SchemaResolver, name: str) -> Upstream:
    """Works out which tables the model reads in this graph, and how."""
    model = graph.model(name)
    parents = graph.stored_parents(name) if model.kind.stores_rows or model.audits else []
    reads = reads_of(graph, schemas, name) if model.windowed and parents else {}
    # What to assume of a parent that the SQL does not show.
    absent = (_NAMED_IN_DEPENDS_ON if reads else UNSEEN) if model.windowed else EVERYTHING
    inputs = {}
    for parent in parents:
        parent_reads = _as_meant(reads.get(parent, (absent,)), graph.model(parent))
        inputs[parent] = Input(version=graph.snapshots[parent].version, reads=parent_reads)
    through = _behind_whole_tables(graph, schemas, name, reads) if model.windowed else ()
    sources = tuple(sorted(sources_of(graph, name))) if model.kind.stores_rows else ()
    return Upstream(inputs, sources, through, _reads_source(graph, name, parents))


def reads_of(
    graph: ModelGraph, schemas: SchemaResolver, name: str, *, own_filter: bool = True, into_whole_tables: bool = False
) -> Reads:
    """Returns how the model's SQL reads each table. Empty if that SQL cannot be had before it runs.

    `own_filter` counts the filter that a time-range model puts on its query's result.
    """
    model = graph.model(name)
    if not model.has_sql:
        return {}
    relations = _Relations(graph, schemas, sample_batch(model.unit), into_whole_tables)
    try:
        rendering = relations.render(model)
        statements = [*rendering.before, *rendering.statements(model.after), rendering.query]
    except MeshError:
        return {}
    column = model.kind.time.name if own_filter and model.kind.time else ""
    trees = [_by_key(statement, rendering) for statement in statements]
    reads = time_reads(trees, relations.batch, relations, time_column=column)
    if not relations.depends_on_stage:
        return reads
    # A running batch may get another filter, or one that reaches further.
    return {table: tuple(map(_unbounded, found)) for table, found in reads.items()} if _has_time_filter(reads) else {}


def observe(
    graph: ModelGraph, schemas: SchemaResolver, name: str, queries: Iterable[exp.Expr | str], batch: Span
) -> None:
    """Records on the model's version what the queries that its Python sent for a batch have read.

    One batch shows the column by which a table is read, but not how far back another batch would reach.
    """
    version, relations = graph.version(name), _Relations(graph, schemas, batch, into_whole_tables=False)
    models = {graph.table_key(parent): parent for parent in graph.read_through_views(name)}
    seen: dict[str, set[Read]] = defaultdict(set)

    def as_model(table: exp.Table) -> exp.Table:
        key = names.key_of(table, schemas.files(graph.state).catalog)
        return names.table(models.get(key, key))

    for query in queries:
        try:
            tree = sql.parse(query, schemas.dialect) if isinstance(query, str) else query.copy()
        except MeshError:
            for parent in version.upstream:
                seen[parent].add(UNSEEN)
            continue
        for table, reads in time_reads([references.redirect(tree, as_model)], batch, relations).items():
            seen[table].update(replace(read, back=None) if read.how == "by_time" else UNSEEN for read in reads)
    upstream = dict(version.upstream)
    for parent in seen.keys() & upstream.keys():
        earlier = upstream[parent].reads if upstream[parent].observed else ()
        upstream[parent] = replace(upstream[parent], reads=_widest([*seen[parent], *earlier]), observed=True)
    graph.state.set_upstream(version, upstream)
    if seen.keys() - graph.snapshots.keys():
        graph.state.update_version(name, version.id, reads_source=True)


def holds_up(reads: Iterable[Read], parent: Model) -> list[Read]:
    """Returns the reads for which the parent must be complete past the end of the reader's interval."""

    def is_lookup(read: Read) -> bool:
        is_open = read.back is None or read.ahead is None
        is_calendar = not parent.windowed and not parent.parents and parent.has_sql
        return read.joined and not parent.kind.time and (is_open or is_calendar)

    return [read for read in reads if read != AS_OF and not is_lookup(read)]


def _widest(reads: Iterable[Read]) -> tuple[Read, ...]:
    """Keeps one read for each column: the one that reaches furthest ahead."""
    ordered = sorted(reads, key=lambda read: (read.column, read.ahead is None, read.ahead or 0, not read.joined))
    return tuple({read.column: read for read in ordered}.values())


def _unbounded(read: Read) -> Read:
    return replace(read, back=None) if read.how == "by_time" else read


def _has_time_filter(reads: Reads) -> bool:
    return any(read.how == "by_time" for found in reads.values() for read in found)


def _as_meant(reads: Sequence[Read], parent: Model) -> tuple[Read, ...]:
    """Counts a join on an SCD2 parent's validity columns as a read with no time filter."""
    meant = (AS_OF if read.joined and read.column in parent.kind.validity else read for read in reads)
    return tuple(dict.fromkeys(meant))


def _behind_whole_tables(graph: ModelGraph, schemas: SchemaResolver, name: str, reads: Reads) -> tuple[str, ...]:
    """Returns `Version.through`. A whole table is only as complete as the models from which it took its rows."""

    def is_whole(table: str) -> bool:
        return table in graph.snapshots and graph.model(table).kind.stores_rows and not graph.model(table).windowed

    def above(tables: Iterable[str]) -> set[str]:
        return traverse(lambda table: graph.stored_parents(table) if is_whole(table) else (), tables)

    filtered = [table for table in graph.stored_parents(name) if is_whole(table) and reads.get(table) != (AS_OF,)]
    if not (candidates := above(parent for table in filtered for parent in graph.stored_parents(table))):
        return ()
    deeper = reads_of(graph, schemas, name, into_whole_tables=True)
    reached = {table for table in candidates if holds_up(deeper.get(table, ()), graph.model(table))}
    whole = filter(is_whole, {*filtered, *reached})
    opaque = [table for table in whole if not (deeper and graph.model(table).has_sql)]
    # A whole table above Python may be a mere dimension. A model that cannot redo an interval does not count on that.
    can_redo = graph.model(name).can_replay
    return tuple(sorted(reached | {table for table in above(opaque) if graph.model(table).windowed or not can_redo}))


def sources_of(graph: ModelGraph, name: str) -> set[str]:
    """Returns the tables that no model fills and that this one reads, directly or through views."""
    views = [view for view in graph.read_through_views(name) if not graph.model(view).kind.stores_rows]
    return {
        table
        for reader in (name, *views)
        for table in graph.model(reader).parents
        if table not in graph.snapshots or graph.model(table).kind.is_external
    }


def _reads_source(graph: ModelGraph, name: str, parents: list[str]) -> bool:
    """Returns `Version.reads_source`. A model with no stored parent may have its rows from anywhere, so it counts."""
    model = graph.model(name)
    if model.seed:
        return False
    whole = [parent for parent in parents if graph.model(parent).kind.replaces_table]
    return not parents or bool(sources_of(graph, name)) or any(graph.version(table).reads_source for table in whole)


def _by_key(tree: exp.Expr, rendering: Rendering) -> exp.Expr:
    return references.redirect(tree, lambda table: names.table(rendering.key(table)))


class _Relations:
    """Gives the time-filter analysis the query and the columns behind a table's name."""

    def __init__(self, graph: ModelGraph, schemas: SchemaResolver, batch: Span, into_whole_tables: bool) -> None:
        self._graph, self.batch, self._into_whole_tables = graph, batch, into_whole_tables
        self._schemas, self._files = schemas, schemas.files(graph.state)
        self._queries: dict[str, exp.Expr | None] = {}
        self.depends_on_stage = False
        """True once a macro has read `runtime_stage`. It was told "loading", so a real batch may get other SQL."""

    def render(self, model: Model) -> Rendering:
        stage = "loading" if model.files else "evaluating"
        # The time of execution is far from the batch, so that a filter on it is not taken for one on the batch.
        rendering = Rendering(model, self._files, TableResolver(), self.batch, now=0, stage=stage)
        if model.has_sql and rendering.query and model.files:
            self.depends_on_stage |= "runtime_stage" in rendering.trace.variables
        return rendering

    def query(self, key: str) -> exp.Query | None:
        model = self._graph.model(key) if key in self._graph.snapshots else None
        if not model or model.reads_itself:
            return None
        is_open = not model.kind.stores_rows or (self._into_whole_tables and not model.windowed)
        return self._query_of(model) if is_open else None

    def columns(self, key: str) -> Collection[str] | None:
        model = self._graph.model(key) if key in self._graph.snapshots else None
        if model and model.columns:
            return {*map(str.lower, model.columns), *model.kind.validity}
        if model and (query := self._query_of(model)) and "*" not in query.named_selects:
            return {*map(str.lower, query.named_selects), *model.kind.validity}
        is_ours = model and model.kind.has_relation
        if not is_ours or self._graph.table_state(key).created:
            with suppress(MeshError):
                table = self._graph.table_key(key) if is_ours else key
                return set(map(str.lower, self._schemas.columns(table)))
        return None

    def _query_of(self, model: Model) -> exp.Query | None:
        if model.name not in self._queries:
            self._queries[model.name] = None
            with suppress(MeshError):
                rendering = self.render(model)
                self._queries[model.name] = _by_key(rendering.query, rendering) if model.has_sql else None
        found = self._queries[model.name]
        return found if isinstance(found, exp.Query) else None
