"""Resolves the names in a query: what each source is, and which source each column belongs to."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from sqlglot import exp

from airflow_provider_mesh.core.planning.time_filters.terms import Steps, peel
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.references import cte_named_by, is_file

OutputKey = str | int
"""An output column, by name or by position."""
ANY_COLUMN = "*"
SERIES = (exp.GenerateSeries, exp.GenerateDateArray, exp.GenerateTimestampArray)


class Relations(Protocol):
    """What the analysis needs to know of the tables that a query names."""

    def query(self, key: str) -> exp.Query | None:
        """Returns the view or embedded model to look through, rendered for the same batch, or None."""

    def columns(self, key: str) -> Collection[str] | None:
        """Returns a table's columns in lower case, or None if unknown. Unless a set, they are in the table's order."""


@dataclass(eq=False)
class Source:
    """One item of a FROM clause: a table, a query, both (a view), or neither (a function)."""

    node: exp.Expr
    name: str
    aliases: list[str]
    table: str = ""
    query: exp.Expr | None = None
    outer: "Outer | None" = None
    """Set for a lateral subquery."""
    is_opaque: bool = False
    """Its columns cannot be traced to those of its table or query."""

    def key(self, column: str) -> OutputKey:
        """Returns a column's position if the source's alias renames it, and otherwise its name."""
        return self.aliases.index(column) if column in self.aliases else column


class Outer(NamedTuple):
    """The query around a subquery, and those of its sources that the subquery can see."""

    scope: "QueryScope"
    sources: Sequence[Source]


class Ref(NamedTuple):
    """One column of one source."""

    source: Source
    column: str


class Term(NamedTuple):
    """Steps applied to a column, or else to `core`. A name that several sources may own has a ref for each."""

    core: exp.Expr | None
    refs: tuple[Ref, ...] = ()
    steps: Steps = ()


class Resolver:
    """Makes each source and scope once, and asks `Relations` each question once."""

    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self.views: dict[str, exp.Query | None] = {}
        self._tables: dict[str, Collection[str] | None] = {}
        self._scopes: dict[int, QueryScope] = {}
        self._outputs: dict[int, Collection[str] | None] = {}

    def scope(self, node: exp.Expr, outer: Outer | None) -> "QueryScope":
        """Returns the scope of a SELECT, UPDATE or DELETE."""
        if id(node) not in self._scopes:
            self._scopes[id(node)] = QueryScope(self, node, outer)
        return self._scopes[id(node)]

    def source(self, node: exp.Expr, outer: Outer | None = None) -> Source:
        """Returns what an item of a FROM clause refers to, looking through CTEs and views."""
        aliases = [name.lower() for name in node.alias_column_names]
        source = Source(node, node.alias_or_name.lower(), aliases)
        source.is_opaque = any(node.args.get(part) for part in ("pivots", "sample"))
        if isinstance(node, exp.Subquery) or (isinstance(node, exp.Lateral) and isinstance(node.this, exp.Query)):
            source.query, source.outer = node.this, outer
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if cte := cte_named_by(node):
                source.query = cte.this
                source.aliases += [name.lower() for name in cte.alias_column_names[len(aliases) :]]
                source.is_opaque |= _is_recursive(cte)
            elif not is_file(node):
                source.table = names.key_of(node, "")
                if source.table not in self.views:
                    self.views[source.table] = self._relations.query(source.table)
                source.query = self.views[source.table]
        return source

    def has(self, source: Source, column: str) -> bool | None:
        """Tells whether the source has the column, or None if that is unknown."""
        if column in source.aliases:
            return True
        columns = self.columns(source)
        if columns is None and isinstance(source.query, exp.Query) and not source.is_opaque:
            return any(name.lower() == column for name in source.query.named_selects) or None
        return None if columns is None else column in columns

    def columns(self, source: Source) -> Collection[str] | None:
        """Returns the names of a source's columns, or None if they are unknown."""
        if source.node.args.get("pivots"):
            return None
        if source.query:
            columns = self.outputs(source.query, source.outer)
        elif source.table:
            if source.table not in self._tables:
                self._tables[source.table] = self._relations.columns(source.table)
            columns = self._tables[source.table]
        else:
            is_series = source.node.find(*SERIES)
            return source.aliases or ([source.name, "generate_series", "range", "unnest"] if is_series else None)
        if source.aliases:
            return [*source.aliases, *ordered[len(source.aliases) :]] if (ordered := ordered_columns(columns)) else None
        return columns

    def outputs(self, query: exp.Expr, outer: Outer | None) -> Collection[str] | None:
        """Returns the names of a query's columns, as a set if their order is unknown."""
        if id(query) not in self._outputs:
            self._outputs[id(query)] = None
            self._outputs[id(query)] = self._find_outputs(query, outer)
        return self._outputs[id(query)]

    def _find_outputs(self, query: exp.Expr, outer: Outer | None) -> Collection[str] | None:
        if isinstance(query, exp.Select):
            return self.scope(query, outer).output_names()
        if not isinstance(query, exp.Subquery | exp.SetOperation):
            return None
        left = self.outputs(query.this, outer)
        if not query.args.get("by_name"):
            return left
        right = self.outputs(query.expression, outer)
        return None if left is None or right is None else {*left, *right}

    def sides(self, query: exp.Expr, key: OutputKey, outer: Outer | None) -> list[tuple[exp.Expr, OutputKey]]:
        """Returns the queries inside parentheses or a set operation, each with its own key for an output column."""
        if isinstance(query, exp.Subquery):
            return [(query.this, key)]
        left_key = right_key = key
        if query.args.get("by_name") and isinstance(key, int):
            left_key = right_key = ANY_COLUMN
        elif not query.args.get("by_name") and isinstance(key, str):
            columns = ordered_columns(self.outputs(query.this, outer))
            right_key = columns.index(key) if key in columns else ANY_COLUMN
        return [(query.this, left_key), (query.expression, right_key)]


class QueryScope:
    """The names of one SELECT, UPDATE or DELETE."""

    def __init__(self, resolver: Resolver, node: exp.Expr, outer: Outer | None) -> None:
        self.resolver, self.node, self.outer = resolver, node, outer
        self.projections: list[exp.Expr] = node.expressions if isinstance(node, exp.Select) else []
        self.sources: list[Source] = []
        self.joins: list[exp.Join | None] = []
        """For each source, the join that brings it in."""
        self._terms: dict[int, Term] = {}
        for item, join in _from_items(node):
            around = Outer(self, tuple(self.sources)) if isinstance(item, exp.Lateral) or join else None
            self.sources.append(resolver.source(item, _visible_from(item, around) or outer))
            self.joins.append(join)

    @cached_property
    def inside(self) -> Outer:
        """This scope, as its subqueries see it."""
        return Outer(self, self.sources)

    def term(self, node: exp.Expr) -> Term:
        """Returns an expression as a column or another core, with the date arithmetic that is applied to it."""
        if id(node) not in self._terms:
            core, steps = peel(node)
            inner = self._column(core) if isinstance(core, exp.Column) else Term(core)
            self._terms[id(node)] = inner._replace(steps=inner.steps + steps)
        return self._terms[id(node)]

    def leaves(self, term: Term) -> list[Term]:
        """Returns the columns, literals and subqueries that a term's value is made from."""
        if term.refs or term.core is None:
            return [term]
        found: dict[object, Term] = {}
        pending, seen = [term.core], set()
        while pending:
            if id(node := pending.pop()) in seen:
                continue
            seen.add(id(node))
            if isinstance(node, exp.Column):
                inner = self.term(node)
                if inner.core is None or inner.core is node:
                    found[inner.refs] = Term(None, inner.refs or self._struct(node))
                else:
                    pending.append(inner.core)
            elif isinstance(node, exp.Literal | exp.Query):
                found[id(node)] = Term(node)
            elif isinstance(node, exp.Columns | exp.PositionalColumn):
                found[id(node)] = self.output(ANY_COLUMN)
            elif not isinstance(node, exp.Join):
                pending.extend([node.this] if isinstance(node, exp.Window) else node.iter_expressions())
        return list(found.values())

    def output(self, key: OutputKey) -> Term:
        """Returns what an output column is made from. One that cannot be found may come from any source."""
        if isinstance(key, int):
            if key < len(self.projections) and not any(map(_is_many, self.projections[: key + 1])):
                return self.term(self.projections[key])
            columns = ordered_columns(self.resolver.outputs(self.node, self.outer))
            key = columns[key] if key < len(columns) and columns.count(columns[key]) == 1 else ANY_COLUMN
        if key != ANY_COLUMN and (term := self._named_output(key)):
            return term
        return Term(None, tuple(Ref(source, ANY_COLUMN) for source in self.sources))

    def output_names(self) -> Collection[str] | None:
        """Returns the names of the selected columns: a set if their order is unknown, None if a name is."""
        found: list[str] = []
        is_ordered = True
        for projection in self.projections:
            if not _is_many(projection):
                found.append(projection.output_name.lower())
                continue
            if not (star := _star(projection)):
                return None
            renamed = {old: new for new, old in _renames(star).items()}
            for source in self._starred(projection):
                if (columns := self.resolver.columns(source)) is None:
                    return None
                is_ordered &= bool(ordered_columns(columns)) and not any(self.using)
                found += [renamed.get(name, name) for name in columns if not _excludes(star, source, name)]
        return found if is_ordered else set(found)

    @cached_property
    def using(self) -> list[list[str]]:
        """For each source, the columns on which USING or NATURAL joins it."""
        found = []
        for position, join in enumerate(self.joins):
            columns = [name.name.lower() for name in join.args.get("using") or ()] if join else []
            if join and join.method == "NATURAL":
                own = self.resolver.columns(self.sources[position]) or ()
                earlier = self.sources[:position]
                columns = [name for name in own if any(self.resolver.has(source, name) for source in earlier)]
            found.append(columns)
        return found

    def owners(self, name: str, sources: Sequence[Source], *, must_exist: bool = True) -> tuple[Ref, ...]:
        """Returns the sources that an unqualified name may belong to."""
        if len(sources) == 1 and must_exist:
            return (Ref(sources[0], name),)
        for earlier, source in reversed(list(enumerate(sources))[1:]):
            position = self.sources.index(source)
            if name in self.using[position] and (join := self.joins[position]):
                left = () if join.side == "RIGHT" else self.owners(name, sources[:earlier])
                return left + ((Ref(source, name),) if join.side in ("RIGHT", "FULL") else ())
        unknown = []
        for source in sources:
            if has := self.resolver.has(source, name):
                return (Ref(source, name),)
            if has is None:
                unknown.append(Ref(source, name))
        return tuple(unknown)

    def alias(self, column: exp.Column) -> exp.Expr | None:
        """Returns the select item that an unqualified name may stand for. In the select list, only an earlier one."""
        top: exp.Expr = column
        while top.parent and top.parent is not self.node:
            top = top.parent
        visible = self.projections[: top.index] if top.arg_key == "expressions" else self.projections
        name = "" if column.table else column.name.lower()
        return next((item for item in visible if isinstance(item, exp.Alias) and item.alias.lower() == name), None)

    def _column(self, column: exp.Column) -> Term:
        name = column.name.lower()
        if column.table:
            source = self._qualifier(column, self.sources)
            return Term(None, (Ref(source, name),)) if source else Term(column)
        alias, sources = self.alias(column), self._visible(column)
        if alias and not _mentions(alias, name):
            refs = self.owners(name, sources, must_exist=False)
            is_column = refs and (self.resolver.has(*refs[0]) or not self.term(alias).refs)
            return Term(None, refs) if is_column else self.term(alias)
        return Term(None, self._unqualified(name, sources))

    def _visible(self, node: exp.Expr) -> list[Source]:
        """Returns the sources that an expression sees. That of a semi or anti join is seen only in its ON clause."""
        return [
            source
            for source, join in zip(self.sources, self.joins, strict=True)
            if not join or join.kind not in ("SEMI", "ANTI") or node.find_ancestor(exp.Join) is join
        ]

    def _unqualified(self, name: str, sources: Sequence[Source]) -> tuple[Ref, ...]:
        refs = self.owners(name, sources, must_exist=not self.outer)
        return refs or (self.outer.scope._unqualified(name, self.outer.sources) if self.outer else ())

    def _qualifier(self, column: exp.Column, sources: Sequence[Source]) -> Source | None:
        for source in sources:
            if source.name == column.table.lower() and (
                not column.db or source.node.text("db").lower() in ("", column.db.lower())
            ):
                return source
        return self.outer.scope._qualifier(column, self.outer.sources) if self.outer else None

    def _struct(self, column: exp.Column) -> tuple[Ref, ...]:
        """Returns the column that holds a field such as `payload.day`."""
        first, *rest = (part.name.lower() for part in column.parts)
        source = next((source for source in self.sources if source.name == first), None)
        return (Ref(source, rest[0]),) if source and rest else self._unqualified(first, self.sources)

    def _starred(self, projection: exp.Expr) -> list[Source]:
        qualifier = projection.text("table").lower()
        return [source for source in self._visible(projection) if qualifier in ("", source.name)]

    def _named_output(self, name: str) -> Term | None:
        stars = []
        for projection in self.projections:
            if star := _star(projection):
                stars.append((star, self._starred(projection)))
            # Of two columns with one name, the first keeps it.
            elif projection.output_name.lower() == name and not (stars and _rewrites(projection, name, stars)):
                return self.term(projection)
        refs: list[Ref] = []
        for star, sources in stars:
            replaced = [item for item in star.args.get("replace") or () if item.alias.lower() == name]
            if replaced:
                return self.term(replaced[0])
            renames = _renames(star)
            inner = renames.get(name, name)
            if name in renames or name not in renames.values():
                kept = [source for source in sources if not _excludes(star, source, inner)]
                refs += self.owners(inner, kept, must_exist=len(stars) == 1 or name in renames)
        known = [ref for ref in refs if self.resolver.has(*ref)] if len(stars) > 1 else []
        return Term(None, tuple(known[:1] or refs)) if refs else None


def ordered_columns(columns: Collection[str] | None) -> list[str]:
    """Returns the columns in their order, or none if that is unknown."""
    return [] if columns is None or isinstance(columns, set | frozenset) else list(columns)


def own_nodes(node: exp.Expr) -> Iterator[exp.Expr]:
    """Walks an expression, up to and including its subqueries and joins."""
    return node.walk(prune=lambda inner: isinstance(inner, exp.Query | exp.Join))


def _from_items(node: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Join | None]]:
    clause = node.args.get("from_")
    for item in filter(None, (node.this, *(node.args.get("using") or ()), clause and clause.this)):
        yield from _flattened(item)
    yield from ((join.this, join) for join in node.args.get("joins") or ())
    yield from ((lateral, None) for lateral in node.args.get("laterals") or ())


def _flattened(item: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Join | None]]:
    """Yields an item and its joins, which hang on it when they are in parentheses or FROM comes before SELECT."""
    if isinstance(item, exp.Subquery) and isinstance(item.this, exp.Table) and not item.alias:
        yield from _flattened(item.this)
    else:
        yield item, None
    yield from ((join.this, join) for join in item.args.get("joins") or ())


def _visible_from(item: exp.Expr, around: Outer | None) -> Outer | None:
    """Returns the sources before a subquery, if it is lateral. DuckDB makes it so when it names one of them."""
    if not around or not isinstance(item, exp.Subquery):
        return around
    earlier = {source.name for source in around.sources} - {""}
    return around if any(column.table.lower() in earlier for column in item.find_all(exp.Column)) else None


def _is_recursive(cte: exp.CTE) -> bool:
    is_allowed = cte.parent and cte.parent.args.get("recursive")
    return bool(is_allowed) and any(cte_named_by(table) is cte for table in cte.find_all(exp.Table))


def _star(projection: exp.Expr) -> exp.Star | None:
    star = projection.this if isinstance(projection, exp.Column) else projection
    return star if isinstance(star, exp.Star) and not star.args.get("ilike") else None


def _is_many(projection: exp.Expr) -> bool:
    is_star = isinstance(projection, exp.Star | exp.Column | exp.Dot) and projection.is_star
    return is_star or projection.find(exp.Columns) is not None


def _renames(star: exp.Star) -> dict[str, str]:
    """Returns the old name for each new one."""
    return {item.alias.lower(): item.this.name.lower() for item in star.args.get("rename") or ()}


def _excludes(star: exp.Star, source: Source, name: str) -> bool:
    excluded = star.args.get("except_") or ()
    return any(item.name.lower() == name and item.text("table").lower() in ("", source.name) for item in excluded)


def _mentions(node: exp.Expr, name: str) -> bool:
    return any(column.name.lower() == name for column in node.find_all(exp.Column))


def _rewrites(projection: exp.Expr, name: str, stars: list[tuple[exp.Star, list[Source]]]) -> bool:
    """Tells whether a select item is made from a column of its own name, which an earlier star has already given."""
    return _mentions(projection, name) and any(
        not _excludes(star, source, name)
        and name not in _renames(star).values()
        and any(column.table.lower() in ("", source.name) for column in projection.find_all(exp.Column))
        for star, sources in stars
        for source in sources
    )
