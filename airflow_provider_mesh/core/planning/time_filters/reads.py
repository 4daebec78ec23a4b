"""Carries bounds from a query's result down to the tables that it reads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from math import ceil, inf, isinf

from sqlglot import exp

from airflow_provider_mesh.core.common.time.spans import Span
from airflow_provider_mesh.core.planning.time_filters.bounds import (
    DAY,
    OPEN,
    SECOND,
    Bound,
    Origin,
    SampleBatch,
    backward,
    forward,
)
from airflow_provider_mesh.core.planning.time_filters.conditions import (
    Bounds,
    Condition,
    Solver,
    columns_in,
    narrow,
    opened,
    operands,
    read_condition,
)
from airflow_provider_mesh.core.planning.time_filters.scopes import (
    ANY_COLUMN,
    Outer,
    OutputKey,
    QueryScope,
    Ref,
    Relations,
    Resolver,
    Source,
    Term,
    ordered_columns,
)
from airflow_provider_mesh.core.planning.time_filters.terms import number
from airflow_provider_mesh.core.sql import names, references
from airflow_provider_mesh.core.state.records import Read

Wanted = dict[OutputKey, Bound]
"""Only the rows of a query whose output columns are within all of these bounds matter to its reader."""

_AS_OF, _EVERYTHING = Read(how="as_of"), Read(how="everything")
_MOST_VISITS = 64
_LOOKS_AHEAD = (exp.Lead, exp.Ntile, exp.PercentRank, exp.CumeDist, exp.Anonymous)


def time_reads(
    statements: Sequence[exp.Expr], batch: Span, relations: Relations, *, time_column: str = ""
) -> dict[str, tuple[Read, ...]]:
    """Returns the ways in which a batch reads each table, also those behind views.

    Args:
        statements: Rendered for `batch`. The last is the model's query, the others run before or after it.
        batch: A `sample_batch`.
        relations: Describes the tables that the statements name.
        time_column: An output column on which the engine itself filters the result to the batch.
    """
    walk = _Walk(Solver(Resolver(relations), SampleBatch(batch)))
    try:
        walk.statements(statements, time_column.lower())
    except (RecursionError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        # A tree too deep or too odd to follow must not stop a plan, and this answer is always safe.
        return dict.fromkeys(_all_tables(statements, relations), (_EVERYTHING,))
    return {table: _merge(reads) for table, reads in walk.reads.items()}


class _Walk:
    """Visits each query from the result downwards, and gathers in `reads` how each table is read."""

    def __init__(self, solver: Solver) -> None:
        self.solver, self.resolver = solver, solver.resolver
        self.reads: dict[str, list[Read]] = defaultdict(list)
        self._visits: dict[int, set[object]] = defaultdict(set)
        self._met: set[int] = set()
        self._writers: dict[str, list[exp.Expr]] = defaultdict(list)

    def statements(self, statements: Sequence[exp.Expr], time_column: str) -> None:
        """Records the reads of a model's query, which comes last, and of its other statements."""
        for statement in statements:
            if isinstance(statement, exp.Create | exp.Insert) and isinstance(statement.expression, exp.Query):
                for target in references.tables(statement.this)[:1]:
                    self._writers[names.key_of(target, "")].append(statement)
        for statement in statements[-1:]:
            self.query(statement, {time_column: self.solver.batch.whole} if time_column else {})
        for statement in statements[:-1]:
            query = statement.expression if isinstance(statement, exp.Create | exp.Insert) else statement
            if query and id(query) not in self._visits:
                self.query(query, {})
        self._sweep(statements, bool(time_column))

    def query(self, node: exp.Expr, wanted: Wanted, outer: Outer | None = None, around: Bounds | None = None) -> None:
        """Records the reads of a query. `around` has the bounds of the columns that it may be correlated with."""
        visits, around = self._visits[id(node)], around or {}
        if len(visits) >= _MOST_VISITS:
            wanted, around = {ANY_COLUMN: OPEN}, opened(around)
        if (visit := (frozenset(wanted.items()), frozenset(around.items()))) in visits:
            return
        visits.add(visit)
        if any(node.args.get(part) for part in ("limit", "offset", "sample")):
            wanted = dict.fromkeys(wanted, OPEN)
        if isinstance(node, exp.Select | exp.Delete | exp.Update):
            self._select(self.resolver.scope(node, outer), wanted, around)
        elif isinstance(node, exp.Subquery | exp.SetOperation):
            for side in filter(None, (node.this, node.expression)):
                own = [
                    (own_key, bound)
                    for key, bound in wanted.items()
                    for query, own_key in self.resolver.sides(node, key, outer)
                    if query is side
                ]
                self.query(side, {key: OPEN if key == ANY_COLUMN else bound for key, bound in own}, outer, around)

    def _select(self, scope: QueryScope, wanted: Wanted, around: Bounds) -> None:
        clauses = self.solver.clauses(scope)
        given = narrow(self._before_grouping(scope, wanted, around), around.items())
        present = self._not_null(scope, wanted, given)
        for where in self._cases(scope, given):
            overall = self.solver.solve(scope, clauses.that_hold(where, present), given)
            for position, source in enumerate(scope.sources):
                bounds = self._source_bounds(scope, position, where, present, given, overall)
                own = {ref.column: bound for ref, bound in bounds.items() if ref.source is source}
                self._source(source, own, bounds if source.outer else {})
            for query in clauses.subqueries:
                # In an ON clause it also decides which rows are padded, so what holds for the result is no guide.
                join = query.find_ancestor(exp.Join, exp.Select)
                is_outer = isinstance(join, exp.Join) and (join.side or join.method or join.kind == "ANTI")
                bounds = opened(overall) if is_outer else overall
                self.query(query, self._wanted_of(scope, query, wanted, bounds), scope.inside, bounds)

    def _not_null(self, scope: QueryScope, wanted: Wanted, given: Bounds) -> set[Source]:
        """Returns the sources whose padding the reader's bounds reject."""
        owners = [scope.output(key).refs for key, bound in wanted.items() if not bound.is_open]
        return {refs[0].source for refs in owners if len(refs) == 1 and not given.get(refs[0], OPEN).is_open}

    def _cases(self, scope: QueryScope, given: Bounds) -> list[Condition]:
        """Returns the WHERE clause, split at an OR of ranges on different columns if nothing else bounds the rows."""
        where = self.solver.clauses(scope).where
        if not where.choices or any(not bound.is_open for bound in self.solver.solve(scope, [where], given).values()):
            return [where]
        for choice in where.choices:
            outcomes = (self.solver.solve(scope, [side], {}).values() for side in choice)
            if len(choice) <= 4 and all(any(not bound.is_open for bound in outcome) for outcome in outcomes):
                return [replace(where, comparisons=where.comparisons + side.comparisons) for side in choice]
        return [where]

    def _source_bounds(
        self, scope: QueryScope, position: int, where: Condition, present: set[Source], given: Bounds, overall: Bounds
    ) -> Bounds:
        """Returns the bounds that hold wherever a row of one source affects the result."""
        precedes_where = any(scope.node.args.get(part) for part in ("connect", "sample"))
        if len(scope.sources) == 1 and not precedes_where:
            return overall
        clauses, source, join = self.solver.clauses(scope), scope.sources[position], scope.joins[position]
        conditions = clauses.that_hold(where, present | {source})
        is_same = conditions == clauses.that_hold(where, present)
        bounds = dict(overall) if is_same else self.solver.solve(scope, conditions, given)
        if join and (join.method == "ASOF" or join.args.get("match_condition")):
            # The nearest row is picked before any other condition is applied.
            bounds |= opened(ref for ref in bounds if ref.source is source)
            self.solver.apply(scope, clauses.ons[position], bounds)
        if precedes_where or any(join and join.method == "POSITIONAL" for join in scope.joins):
            bounds = opened(bounds)
        if bounds and any(join and join.method == "NATURAL" for join in scope.joins):
            unknown = any(self.resolver.columns(other) is None for other in scope.sources)
            bounds |= opened([Ref(source, ANY_COLUMN)] if unknown else [])
        return bounds

    def _before_grouping(self, scope: QueryScope, wanted: Wanted, around: Bounds) -> Bounds:
        """Turns bounds on the output into bounds on the rows that pass WHERE, undoing the later clauses."""
        node = scope.node
        bounds: Bounds = {}
        for key, bound in wanted.items():
            term = scope.output(key)
            inner = backward(term.steps, bound) if term.refs else OPEN
            narrow(bounds, ((ref, OPEN if ref.column == ANY_COLUMN else inner) for ref in columns_in(scope, term)))
        if (distinct := node.args.get("distinct")) and (on := distinct.args.get("on")):
            keys = [_sort_key(scope, key) for key in (on.expressions if isinstance(on, exp.Tuple) else [on])]
            bounds = {ref: _whole_partitions(ref, bound, keys) for ref, bound in bounds.items()}
        self._filter(scope, node.args.get("qualify"), bounds, around)
        if windows := self.solver.clauses(scope).windows:
            bounds = {
                ref: reduce(Bound.hull, (_before_window(scope, window, ref, bound) for window in windows))
                for ref, bound in bounds.items()
            }
        self._filter(scope, node.args.get("having"), bounds, around)
        # Outside an aggregate, a column of a grouped query is a key, so a bound on it drops whole groups.
        group = node.args.get("group")
        has_totals = group and (group.find(exp.Rollup, exp.Cube, exp.GroupingSets) or group.args.get("totals"))
        return opened(bounds) if has_totals else bounds

    def _filter(self, scope: QueryScope, clause: exp.Expr | None, bounds: Bounds, around: Bounds) -> None:
        """Narrows `bounds` by HAVING or QUALIFY."""
        for part in operands(clause, exp.And):
            found = around | bounds
            self.solver.apply(scope, read_condition(scope, part), found)
            # Engines differ on whether a name here is the column or the select item.
            aliases = [(column, scope.alias(column)) for column in part.find_all(exp.Column)]
            is_shadowed = any(alias and scope.term(alias) != scope.term(column) for column, alias in aliases)
            narrow(bounds, (opened(found) if is_shadowed or part.find(exp.AggFunc) else found).items())

    def _wanted_of(self, scope: QueryScope, query: exp.Expr, wanted: Wanted, bounds: Bounds) -> Wanted:
        """Returns the bound on a subquery's value that follows from what it is compared with."""
        clauses = self.solver.clauses(scope)
        for left, _, right in clauses.where.comparisons:
            if right.core is query and query.arg_key == "query" and (value := self.solver.value(scope, left, bounds)):
                origin = Origin.FILTER if value.origin is Origin.CONSTANT else Origin.JOIN
                return {0: value._replace(origin=origin, grain=1)}
        later = [read_condition(scope, scope.node.args.get(clause)) for clause in ("having", "qualify")]
        operand_groups = [
            group for condition in (clauses.where, *clauses.ons, *later) for group in condition.operand_groups
        ]
        for group in (*operand_groups, *clauses.predicates):
            others = [term for term in group if term.core is not query]
            if len(others) < len(group) and any(self.solver.value(scope, term, bounds) for term in others):
                return dict.fromkeys(range(len(query.selects) if isinstance(query, exp.Query) else 1), OPEN)
        is_output = any(leaf.core is query for key in wanted for leaf in scope.leaves(scope.output(key)))
        return {0: OPEN} if is_output else {}

    def _source(self, source: Source, bounds: dict[str, Bound], around: Bounds) -> None:
        wanted = {source.key(column): bound for column, bound in bounds.items()}
        if source.is_opaque and (wanted or self.solver.moves(source.node)):
            wanted = {ANY_COLUMN: OPEN}
        if source.table:
            self._table(source, wanted)
        self._met.add(id(source.node))
        if source.query:
            self.query(source.query, wanted, source.outer, around)

    def _table(self, source: Source, wanted: Wanted) -> None:
        columns = ordered_columns(self.resolver.columns(replace(source, aliases=[]))) if source.aliases else []
        named = {columns[key] if isinstance(key, int) and key < len(columns) else key: wanted[key] for key in wanted}
        reads = [
            _by_time(key, bound)
            for key, bound in named.items()
            if isinstance(key, str) and key != ANY_COLUMN and not bound.is_open
        ]
        self.reads[source.table].append(min(reads, key=_looseness, default=_EVERYTHING if wanted else _AS_OF))
        for writer in self._writers.get(source.table, ()):
            keeps_names = isinstance(writer, exp.Create) and isinstance(writer.this, exp.Table)
            self.query(writer.expression, wanted if keeps_names or not wanted else {ANY_COLUMN: OPEN})

    def _sweep(self, statements: Sequence[exp.Expr], is_filtered: bool) -> None:
        """Records the tables that the walk did not reach: in SQL that it cannot follow, or never read at all."""
        while True:
            trees = [*statements, *filter(None, self.resolver.views.values())]
            missed = [table for tree in trees for table in tree.find_all(exp.Table) if id(table) not in self._met]
            if not missed:
                return
            is_timed = is_filtered or any(map(self.solver.moves, trees))
            read = [table for table in missed if not self._is_idle(table)]
            for table in read:
                self._source(self.resolver.source(table), {ANY_COLUMN: OPEN} if is_timed else {}, {})
            if not read:
                for table in missed:
                    self._met.add(id(table))
                    if key := self.resolver.source(table).table:
                        self.reads.setdefault(key, [_AS_OF])

    def _is_idle(self, table: exp.Table) -> bool:
        """Tells whether a table is only written to, or is in a CTE or a view that nothing reads."""
        if not table.find_ancestor(exp.Query, exp.Merge, exp.Delete, exp.Update, exp.Pivot):
            return True
        if cte := table.find_ancestor(exp.CTE):
            return id(cte.this) not in self._visits
        root = table.root()
        return id(root) not in self._visits and any(root is view for view in self.resolver.views.values())


def _sort_key(scope: QueryScope, key: exp.Expr) -> Term:
    """Reads a key of DISTINCT ON, where a select item comes before a column of the same name."""
    if key.is_int:
        return scope.output(int(key.name) - 1)
    return scope.term((scope.alias(key) if isinstance(key, exp.Column) else None) or key)


def _whole_partitions(ref: Ref, bound: Bound, keys: Iterable[Term]) -> Bound:
    """Widens a column's bound to the partitions that it touches."""
    widened = (backward(key.steps, forward(key.steps, bound)) for key in keys if ref in key.refs)
    return reduce(Bound.intersect, widened, OPEN)._replace(tick=bound.tick)


def _before_window(scope: QueryScope, window: exp.Window, ref: Ref, bound: Bound) -> Bound:
    """Returns the bound of the rows that a window function needs, to give its value for the rows within `bound`."""
    named = {definition.name.lower(): definition for definition in scope.node.args.get("windows") or ()}
    parts = [window]
    while base := named.pop(parts[-1].text("alias").lower(), None):
        parts.append(base)
    partition, order, frame = (
        next((part.args[name] for part in parts if part.args.get(name)), None)
        for name in ("partition_by", "order", "spec")
    )
    widened = _whole_partitions(ref, bound, map(scope.term, partition or ()))
    if not order or not _looks_back(window, order.expressions[0], frame):
        return widened
    earlier = _whole_partitions(ref, bound, [scope.term(order.expressions[0].this)])
    return widened.intersect(earlier._replace(low=-inf))


def _looks_back(window: exp.Window, first_key: exp.Expr, frame: exp.Expr | None) -> bool:
    if first_key.args.get("desc") or first_key.args.get("nulls_first") or window.this.find(*_LOOKS_AHEAD):
        return False
    if (lag := window.this.find(exp.Lag)) and (offset := lag.args.get("offset")) and (number(offset) or -1) < 0:
        return False
    return not frame or all(str(frame.args.get(side)).lower() != "following" for side in ("start_side", "end_side"))


def _by_time(column: str, bound: Bound) -> Read:
    # A bound that ends on a date takes in that day.
    high = bound.high + (DAY if bound.unit >= DAY and bound.high % DAY == 0 else 1)
    back, ahead = (None if isinf(reach) else max(ceil(reach / SECOND), 0) for reach in (-bound.low, high))
    return Read(how="by_time", column=column, back=back, ahead=ahead, joined=bound.origin is Origin.JOIN)


def _looseness(read: Read) -> tuple[bool, bool, int, bool]:
    return read.ahead is None, read.back is None, (read.back or 0) + (read.ahead or 0), read.joined


def _merge(reads: list[Read]) -> tuple[Read, ...]:
    if _EVERYTHING in reads:
        return (_EVERYTHING,)
    merged: dict[str, Read] = {}
    for read in reads:
        other = merged.get(read.column, read)
        back = None if read.back is None or other.back is None else max(read.back, other.back)
        ahead = None if read.ahead is None or other.ahead is None else max(read.ahead, other.ahead)
        joined = read.joined and other.joined
        merged[read.column] = Read(how=read.how, column=read.column, back=back, ahead=ahead, joined=joined)
    return tuple(sorted(merged.values(), key=lambda read: (read.how != "by_time", read.column)))


def _all_tables(statements: Sequence[exp.Expr], relations: Relations) -> list[str]:
    found: dict[str, None] = {}
    pending = list(statements)
    while pending:
        for table in references.tables(pending.pop()):
            if (key := names.key_of(table, "")) not in found:
                found[key] = None
                pending += filter(None, [relations.query(key)])
    return list(found)
