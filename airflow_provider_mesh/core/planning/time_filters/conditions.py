"""Works out the bounds that a query's conditions put on its columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from math import inf

from sqlglot import exp

from airflow_provider_mesh.core.planning.time_filters.bounds import OPEN, Bound, Origin, SampleBatch, backward, forward
from airflow_provider_mesh.core.planning.time_filters.scopes import (
    SERIES,
    Outer,
    OutputKey,
    QueryScope,
    Ref,
    Resolver,
    Source,
    Term,
    own_nodes,
)

Bounds = dict[Ref, Bound]
"""The bound of each column. One that is absent is compared with no time that moves with the batch."""

_OPERATORS: dict[type[exp.Expr], str] = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MOST_ROUNDS = 12


@dataclass(eq=False)
class Condition:
    """A WHERE or ON clause. It holds when all of its comparisons do, and one alternative of each choice."""

    comparisons: list[tuple[Term, str, Term]] = field(default_factory=list)
    choices: list[list["Condition"]] = field(default_factory=list)
    operand_groups: list[list[Term]] = field(default_factory=list)
    """The operands of each predicate, whether it can be followed or not."""
    exists: list[exp.Select] = field(default_factory=list)

    def not_null(self) -> set[Source]:
        """Returns the sources for which it rejects the NULLs of an outer join."""
        terms = (term for left, _, right in self.comparisons for term in (left, right))
        return {term.refs[0].source for term in terms if len(term.refs) == 1}


def read_condition(scope: QueryScope, node: exp.Expr | None) -> Condition:
    """Splits a clause into its comparisons, its ORs and its EXISTS subqueries."""
    condition = Condition()
    for part in operands(node, exp.And):
        if isinstance(part, exp.Or):
            alternatives = [read_condition(scope, side) for side in operands(part, exp.Or)]
            condition.choices.append(alternatives)
            condition.operand_groups += [group for side in alternatives for group in side.operand_groups]
        elif isinstance(part, exp.Not):
            condition.operand_groups += read_condition(scope, part.this).operand_groups
        elif isinstance(part, exp.Exists):
            condition.exists += [part.this] if _only_filters(part.this) else []
        else:
            condition.operand_groups.append(scope.leaves(Term(part)))
            _read_comparison(scope, part, condition)
    return condition


def _read_comparison(scope: QueryScope, node: exp.Expr, condition: Condition) -> None:
    sides: list[tuple[str, exp.Expr]] = []
    if operator := _OPERATORS.get(type(node)):
        sides = [(operator, node.expression)]
    elif isinstance(node, exp.Between) and not node.args.get("symmetric"):
        sides = [(">=", node.args["low"]), ("<=", node.args["high"])]
    elif isinstance(node, exp.In) and node.args.get("query"):
        sides = [("=", node.args["query"])]
    elif isinstance(node, exp.In) and node.expressions and (term := scope.term(node.this)).refs:
        condition.choices.append([Condition([(term, "=", scope.term(item))]) for item in node.expressions])
    condition.comparisons += [(scope.term(node.this), operator, scope.term(side)) for operator, side in sides]


def operands(node: exp.Expr | None, connector: type[exp.Connector]) -> Iterator[exp.Expr]:
    """Yields the parts of a chain of ANDs or of ORs, without their parentheses."""
    pending = [node] if node else []
    while pending:
        part = pending.pop()
        if isinstance(part, connector):
            pending += [part.expression, part.this]
        elif isinstance(part, exp.Paren | exp.Where | exp.Having | exp.Qualify):
            pending.append(part.this)
        else:
            yield part


def narrow(bounds: Bounds, more: Iterable[tuple[Ref, Bound]]) -> Bounds:
    """Adds more bounds to `bounds`, and returns it."""
    for ref, bound in more:
        bounds[ref] = bounds[ref].intersect(bound) if ref in bounds else bound
    return bounds


def opened(bounds: Iterable[Ref]) -> Bounds:
    """Returns an open bound for each column: it depends on the batch in a way that cannot be followed."""
    return dict.fromkeys(bounds, OPEN)


class Clauses:
    """The conditions of one scope."""

    def __init__(self, scope: QueryScope) -> None:
        self.scope = scope
        self.where = read_condition(scope, scope.node.args.get("where"))
        self.ons = [self._read_join(position, join) for position, join in enumerate(scope.joins)]
        self._operands_only = [Condition(operand_groups=on.operand_groups) for on in self.ons]
        self.subqueries: list[exp.Expr] = []
        self.windows: list[exp.Window] = []
        self.predicates: list[list[Term]] = []
        """The operands of predicates that drop no rows, as in CASE and FILTER."""
        for clause in scope.node.iter_expressions():
            if clause.arg_key not in ("with_", "this", "using", "from_", "joins", "laterals"):
                self._collect(clause)
        for source, join in zip(scope.sources, scope.joins, strict=True):
            if join and (on := join.args.get("on")):
                self._collect(on)
            if not source.table and not source.query:
                self._collect(source.node)

    def _collect(self, clause: exp.Expr) -> None:
        is_filter = clause.arg_key in ("where", "on", "having", "qualify")
        for node in own_nodes(clause):
            if isinstance(node, exp.Query):
                self.subqueries.append(node)
            elif isinstance(node, exp.Window) and clause.arg_key != "windows":
                self.windows.append(node)
            elif not is_filter and _is_predicate(node):
                self.predicates.append(self.scope.leaves(Term(node)))

    def _read_join(self, position: int, join: exp.Join | None) -> Condition:
        if not join:
            return Condition()
        scope = self.scope
        condition = read_condition(scope, join.args.get("on"))
        if match := join.args.get("match_condition"):
            condition.operand_groups.append(scope.leaves(Term(match)))
            _read_comparison(scope, match.unnest(), condition)
        for name in scope.using[position]:
            left = Term(None, scope.owners(name, scope.sources[:position]))
            right = Term(None, (Ref(scope.sources[position], name),))
            is_nearest = join.method == "ASOF" and name == scope.using[position][-1] and not match
            condition.comparisons.append((left, ">=" if is_nearest else "=", right))
            condition.operand_groups.append([left, right])
        return condition

    def that_hold(self, where: Condition, present: set[Source]) -> list[Condition]:
        """Returns the conditions that hold for a row of the result in which those sources are not padded with NULLs."""
        sources, joins = self.scope.sources, self.scope.joins
        present = present | where.not_null()
        padded = max((at for at, join in enumerate(joins) if join and join.side in ("RIGHT", "FULL")), default=0)
        found = [where]
        # An ON clause names only earlier sources, so one pass from the last join finds them all.
        for position in reversed(range(len(sources))):
            if not (join := joins[position]):
                continue
            left, right = not present.isdisjoint(sources[:position]), sources[position] in present
            side = "LEFT" if join.kind == "ANTI" or join.args.get("match_condition") else join.side
            by_side = {"LEFT": right, "RIGHT": left, "FULL": left and right}
            if by_side.get(side, left or right or position > padded):
                found.append(self.ons[position])
                present |= self.ons[position].not_null()
            else:
                # It bounds nothing here, but may still compare a column with a moving time.
                found.append(self._operands_only[position])
        return found


class Solver:
    """Finds the bounds of columns and expressions. What it learns of a query holds whatever rows the tables have."""

    def __init__(self, resolver: Resolver, batch: SampleBatch) -> None:
        self.resolver, self.batch = resolver, batch
        self._clauses: dict[QueryScope, Clauses] = {}
        self._solved: dict[QueryScope, Bounds] = {}
        self._outputs: dict[tuple[int, OutputKey], Bound | None] = {}
        self._literals: dict[str, Bound | None] = {}

    def clauses(self, scope: QueryScope) -> Clauses:
        """Returns a scope's conditions, which are read only once."""
        if scope not in self._clauses:
            self._clauses[scope] = Clauses(scope)
        return self._clauses[scope]

    def solve(self, scope: QueryScope, conditions: Sequence[Condition], given: Bounds) -> Bounds:
        """Returns the bounds that follow from those given and the conditions."""
        bounds = narrow(dict(given), self._met_indirectly(scope, given).items())
        for _ in range(_MOST_ROUNDS):
            before = dict(bounds)
            for condition in conditions:
                self.apply(scope, condition, bounds)
            for source in scope.sources:
                if not source.table and not source.query and any(ref.source is source for ref in bounds):
                    narrow(bounds, opened(columns_in(scope, Term(source.node))).items())
            if bounds == before or (len(scope.sources) == 1 and len(bounds) == 1):
                break
        return bounds

    def apply(self, scope: QueryScope, condition: Condition, bounds: Bounds) -> None:
        """Narrows `bounds` by what one condition says."""
        for left, operator, right in condition.comparisons:
            self._compare(scope, left, operator, right, bounds)
            self._compare(scope, right, _MIRRORED[operator], left, bounds)
        for alternatives in condition.choices:
            outcomes = [dict(bounds) for _ in alternatives]
            for alternative, outcome in zip(alternatives, outcomes, strict=True):
                self.apply(scope, alternative, outcome)
            for ref in outcomes[0]:
                narrow(bounds, [(ref, reduce(Bound.hull, (outcome.get(ref, OPEN) for outcome in outcomes)))])
        for query in condition.exists:
            narrow(bounds, self._correlated(query, scope.inside).items())
        for group in condition.operand_groups:
            timed = [(term, value) for term in group if (value := self.value(scope, term, bounds))]
            for term in group:
                if any(other is not term or value.origin is Origin.CONSTANT for other, value in timed):
                    narrow(bounds, opened(term.refs).items())

    def value(self, scope: QueryScope, term: Term, bounds: Bounds) -> Bound | None:
        """Returns the bound of an expression, or None if it does not move with the batch."""
        if term.core is None:
            inner = _hull([self._column(scope, ref, bounds) for ref in term.refs])
        else:
            inner = self._computed(scope, term.core, bounds)
        return inner and forward(term.steps, inner)

    def output(self, query: exp.Expr, key: OutputKey, outer: Outer | None) -> Bound | None:
        """Returns the bound of a query's output column, or None if it does not move with the batch."""
        if (id(query), key) not in self._outputs:
            self._outputs[id(query), key] = None
            if isinstance(query, exp.Select):
                scope = self.resolver.scope(query, outer)
                bound = self.value(scope, scope.output(key), self._own_bounds(scope))
            elif isinstance(query, exp.Subquery | exp.SetOperation):
                bound = _hull([self.output(*side, outer) for side in self.resolver.sides(query, key, outer)])
            else:
                bound = OPEN if self.moves(query) else None
            self._outputs[id(query), key] = bound
        return self._outputs[id(query), key]

    def moves(self, node: exp.Expr) -> bool:
        """Tells whether there is a moving time anywhere in the tree."""
        return any(self._literal(literal.name) for literal in node.find_all(exp.Literal))

    def _literal(self, text: str) -> Bound | None:
        if text not in self._literals:
            self._literals[text] = self.batch.literal(text)
        return self._literals[text]

    def _compare(self, scope: QueryScope, term: Term, operator: str, other: Term, bounds: Bounds) -> None:
        if not term.refs or not (value := self.value(scope, other, bounds)):
            return
        low = -inf if "<" in operator else value.low + (1 if operator == ">" else 0)
        high = inf if ">" in operator else value.high - (1 if operator == "<" else 0)
        is_own = value.origin is Origin.CONSTANT or any(ref.source is term.refs[0].source for ref in other.refs)
        origin = max(value.origin, Origin.FILTER) if is_own else Origin.JOIN
        bound = backward(term.steps, value._replace(low=low, high=high, origin=origin, grain=1))
        narrow(bounds, ((ref, OPEN if bound.is_open else bound) for ref in term.refs))

    def _column(self, scope: QueryScope, ref: Ref, bounds: Bounds) -> Bound | None:
        source, found = ref.source, bounds.get(ref)
        if source.query:
            inner = self.output(source.query, source.key(ref.column), source.outer)
            if source.is_opaque and (inner or self.moves(source.query)):
                inner = OPEN
        elif source.table:
            inner = None
        else:
            while source not in scope.sources and scope.outer:
                scope = scope.outer.scope
            inner = self._generated(scope, ref, bounds)
        return inner.intersect(found) if inner and found else inner or found

    def _generated(self, scope: QueryScope, ref: Ref, bounds: Bounds) -> Bound | None:
        """Returns the bound of a column of a table function or of VALUES."""
        source, node = ref.source, ref.source.node
        if any(argument.source is source for argument in columns_in(scope, Term(node))):
            return OPEN if self.moves(node) else None
        if isinstance(node, exp.Values) and isinstance(position := source.key(ref.column), int):
            return _hull([self.value(scope, scope.term(row.expressions[position]), bounds) for row in node.expressions])
        if isinstance(node, exp.Table) and not isinstance(node.this, (*SERIES, exp.Unnest)):
            return None
        if len(source.aliases) > 1 or node.args.get("offset"):
            return self._unfollowed(scope, node, bounds)
        return self._computed(scope, node.this if isinstance(node, exp.Table | exp.Lateral) else node, bounds)

    def _computed(self, scope: QueryScope, node: exp.Expr, bounds: Bounds) -> Bound | None:
        if isinstance(node, exp.Literal):
            return self._literal(node.name)
        if isinstance(node, exp.Query):
            return _hull([self.output(node, position, scope.inside) for position in range(len(node.selects) or 1)])
        if isinstance(node, exp.Greatest | exp.Least) and not columns_in(scope, Term(node)):
            return self._extreme(scope, node)
        if isinstance(node, SERIES):
            return self._series(scope, node, bounds)
        if isinstance(node, exp.Min | exp.Max | exp.Explode) and not node.expressions:
            return self.value(scope, scope.term(node.this), bounds)
        if isinstance(node, exp.Unnest | exp.Array) and node.expressions:
            return _hull([self.value(scope, scope.term(item), bounds) for item in node.expressions])
        return self._unfollowed(scope, node, bounds)

    def _unfollowed(self, scope: QueryScope, node: exp.Expr, bounds: Bounds) -> Bound | None:
        values = (self.value(scope, leaf, bounds) for leaf in scope.leaves(Term(node)))
        origins = [value.origin for value in values if value]
        return OPEN._replace(origin=min(origins)) if origins else None

    def _extreme(self, scope: QueryScope, node: exp.Expr) -> Bound | None:
        """Returns the bound of the GREATEST or LEAST of constants, some of which may be fixed dates."""
        terms = [scope.term(argument) for argument in node.iter_expressions()]
        values = [self.value(scope, term, {}) for term in terms]
        moving = [value for value in values if value]
        if not moving or any(isinstance(term.core, exp.Query) for term in terms):
            return self._unfollowed(scope, node, {})
        hull = reduce(Bound.hull, moving)._replace(grain=1)
        if len(moving) == len(values):
            return hull
        return hull._replace(high=inf) if isinstance(node, exp.Greatest) else hull._replace(low=-inf)

    def _series(self, scope: QueryScope, node: exp.Expr, bounds: Bounds) -> Bound | None:
        step = node.args.get("step")
        if not node.args.get("end") or (step and "-" in step.sql()):
            return self._unfollowed(scope, node, bounds)
        first, last = (self.value(scope, scope.term(node.args[edge]), bounds) for edge in ("start", "end"))
        low = first and first._replace(high=inf, grain=1)
        excluded = 1 if node.args.get("is_end_exclusive") else 0
        high = last and last._replace(low=-inf, high=last.high - excluded, grain=1)
        return low.intersect(high) if low and high else low or high

    def _own_bounds(self, scope: QueryScope) -> Bounds:
        """Returns the bounds that a scope's own conditions give."""
        if scope not in self._solved:
            self._solved[scope] = {}
            clauses = self.clauses(scope)
            self._solved[scope] = self.solve(scope, clauses.that_hold(clauses.where, set()), {})
        return self._solved[scope]

    def _correlated(self, query: exp.Expr, outer: Outer | None) -> Bounds:
        """Returns the bounds that a subquery puts on columns from outside it."""
        if isinstance(query, exp.Subquery | exp.SetOperation):
            sides = [self._correlated(side, outer) for side in (query.this, query.expression) if side]
            return opened(ref for side in sides for ref in side)
        if not isinstance(query, exp.Select):
            return {}
        scope = self.resolver.scope(query, outer)
        return {ref: bound for ref, bound in self._own_bounds(scope).items() if ref.source not in scope.sources}

    def _met_indirectly(self, scope: QueryScope, given: Bounds) -> Bounds:
        """Opens the columns that are compared with a moving time in a subquery, or where no rows are dropped."""
        clauses = self.clauses(scope)
        refs = [ref for query in clauses.subqueries for ref in self._correlated(query, scope.inside)]
        for source in scope.sources:
            if source.query and source.outer:
                refs += self._correlated(source.query, source.outer)
        for group in clauses.predicates:
            values = (self.value(scope, term, given) for term in group)
            if any(value and value.origin is Origin.CONSTANT for value in values):
                refs += [ref for term in group for ref in term.refs]
        return opened(refs)


def columns_in(scope: QueryScope, term: Term) -> list[Ref]:
    """Returns the columns that a term's value is made from."""
    return [ref for leaf in scope.leaves(term) for ref in leaf.refs]


def _hull(bounds: Sequence[Bound | None]) -> Bound | None:
    return reduce(Bound.hull, (bound or OPEN for bound in bounds)) if any(bounds) else None


def _is_predicate(node: exp.Expr) -> bool:
    is_test = isinstance(node.parent, exp.If | exp.Where | exp.CountIf) and node.arg_key == "this"
    if isinstance(node, exp.Connector | exp.Not | exp.Paren | exp.Exists):
        return False
    return is_test or isinstance(node, exp.Predicate) or (isinstance(node, exp.Case) and node.this is not None)


def _only_filters(query: exp.Expr) -> bool:
    """Tells whether a query gives no row unless one passes its WHERE clause."""
    if not isinstance(query, exp.Select) or query.args.get("group") or query.args.get("having"):
        return False
    nodes = (node for projection in query.expressions for node in own_nodes(projection))
    return not any(isinstance(node, exp.AggFunc | exp.Anonymous) for node in nodes)
