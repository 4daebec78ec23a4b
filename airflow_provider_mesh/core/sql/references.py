"""Finds the tables that a query reads, and points them elsewhere."""

from collections.abc import Callable, Iterator

from sqlglot import exp


def tables(tree: exp.Expr) -> list[exp.Table]:
    """Returns the tables that a tree names, without CTEs, table functions and files."""
    return [
        table
        for table in tree.find_all(exp.Table)
        if isinstance(table.this, exp.Identifier) and not cte_named_by(table) and not is_file(table)
    ]


def redirect(tree: exp.Expr, find: Callable[[exp.Table], exp.Expr | None]) -> exp.Expr:
    """Puts another table, or a query, in place of each table for which `find` has one. Changes the tree."""
    moves = [(table, target, _alias(table)) for table in tables(tree) if (target := find(table))]
    for table, target, alias in moves:
        if alias:
            _requalify(table, alias)
            table.set("alias", exp.TableAlias(this=alias))
        if isinstance(target, exp.Table):
            for part in ("this", "db", "catalog"):
                table.set(part, target.args.get(part))
        else:
            kept = {part: table.args.get(part) for part in ("alias", "joins", "laterals", "pivots", "sample")}
            table.replace(exp.Subquery(this=target, **kept))
    return tree


def apart_from(query: exp.Expr, is_unwanted: Callable[[exp.Table], bool]) -> exp.Expr | None:
    """Returns a query with the same columns that does not read those tables, if dropping sides of unions gives one."""

    def reads(node: exp.Expr, inside: tuple[int, ...] = ()) -> bool:
        for table in node.walk(prune=lambda child: isinstance(child, exp.With)):
            if isinstance(table, exp.Table):
                cte = cte_named_by(table)
                if (id(cte) not in inside and reads(cte.this, (*inside, id(cte)))) if cte else is_unwanted(table):
                    return True
        return False

    holder = exp.select("*").from_(exp.Subquery(this=query.copy(), alias=exp.TableAlias(this=exp.to_identifier("_"))))
    for union in reversed(list(holder.find_all(exp.SetOperation))):
        clean = [side for side in (union.left, union.right) if not reads(side)]
        if len(clean) == 1:
            kept = exp.select("*").from_(clean[0].subquery("_"))
            kept.set("with_", union.args.get("with_"))
            union.replace(kept)
    if reads(holder):
        return None
    for unused in [cte for cte in holder.find_all(exp.CTE) if reads(cte.this)]:
        unused.set("this", exp.select("1"))
    return holder


def with_nulls_from(query: exp.Expr, is_absent: Callable[[exp.Table], bool], placeholder: exp.Query) -> exp.Expr:
    """Returns a copy that has NULL for each value from the absent table, and `placeholder` for the table."""
    query = query.copy()
    for table in filter(is_absent, tables(query)):
        if not (select := table.parent_select):
            continue
        own = {table.alias_or_name.lower(), *([""] if len(_sources(select)) == 1 else [])}
        for column in list(select.find_all(exp.Column)):
            if column.table.lower() in own and column.parent_select is select and not column.is_star:
                value = column.parent if isinstance(column.parent, exp.AggFunc) else column
                value.replace(exp.null().as_(column.this) if value.parent is select and value is column else exp.null())
        is_value = isinstance(select.parent, exp.Subquery) and not isinstance(select.parent.parent, exp.From | exp.Join)
        if is_value and select.parent and isinstance(select.expressions[0].unalias(), exp.Null):
            select.parent.replace(exp.paren(exp.null()))
    return redirect(query, lambda table: placeholder.copy() if is_absent(table) else None)


def starred_tables(query: exp.Expr) -> list[exp.Table]:
    """Returns the tables in which an added column may change this query's result."""
    if rows_depend_on_columns(query):
        return tables(query)
    return list(_reaching_output(query, set()))


def rows_depend_on_columns(query: exp.Expr) -> bool:
    """Tells whether one more column under a `*` may change which rows there are."""
    return any(_compares_whole_rows(node) for node in query.walk())


def _compares_whole_rows(node: exp.Expr) -> bool:
    if isinstance(node, exp.Select) and node.is_star:
        group, order = node.args.get("group"), node.args.get("order")
        by_position = order and any(key.this.is_int or key.this.name.lower() == "all" for key in order.expressions)
        return bool(node.args.get("distinct") or group or by_position or isinstance(node.parent, exp.SetOperation))
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
        return not isinstance(node.parent, exp.Select)
    if isinstance(node, exp.Column) and not node.table and (select := node.parent_select):
        return any(source.alias_or_name.lower() == node.name.lower() for source in _sources(select))
    return isinstance(node, exp.Columns | exp.Pivot | exp.PositionalColumn) or (
        isinstance(node, exp.Join) and node.method == "NATURAL"
    )


def _sources(select: exp.Select) -> list[exp.Expr]:
    return [clause.this for clause in (select.args.get("from_"), *select.args.get("joins", ())) if clause]


def _reaching_output(node: exp.Expr, seen: set[int]) -> Iterator[exp.Table]:
    """Yields the tables whose columns reach the output through a `*`."""
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, exp.Table):
        yield from _reaching_output(cte.this, seen) if (cte := cte_named_by(node)) else tables(node)
    elif isinstance(node, exp.Select):
        stars = {getattr(star, "table", "").lower() for star in node.expressions if star.is_star}
        for source in _sources(node):
            if stars & {"", source.alias_or_name.lower()}:
                yield from _reaching_output(source, seen)
    elif isinstance(node, exp.Subquery | exp.Lateral | exp.SetOperation):
        for part in filter(None, (node.this, node.expression)):
            yield from _reaching_output(part, seen)


def cte_named_by(table: exp.Table) -> exp.CTE | None:
    """Returns the CTE that the name means at that place in the query, if any."""
    if table.db:
        return None
    node: exp.Expr = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions if parent.args.get("recursive") else parent.expressions[: node.index]
        else:
            ctes = parent.args.get("with_")
            visible = ctes.expressions if ctes and ctes is not node else []
        for cte in visible:
            if isinstance(cte, exp.CTE) and cte.alias.lower() == table.name.lower():
                return cte
        node = parent
    return None


def is_file(table: exp.Table) -> bool:
    """Tells whether the name is a path, which DuckDB reads as a table."""
    return not table.db and bool(table.this.quoted) and any(mark in table.name for mark in "./")


def _alias(table: exp.Table) -> exp.Identifier | None:
    """Returns the alias that a table without one needs, so that the query still finds it once it is redirected."""
    if table.alias or not isinstance(table.parent, exp.From | exp.Join):
        return None
    select = table.parent_select
    twins = [source for source in _sources(select) if source.alias_or_name == table.name] if select else []
    own: exp.Identifier = table.this.copy()
    return exp.to_identifier(f"{table.db}__{table.name}") if len(twins) > 1 else own


def _requalify(table: exp.Table, alias: exp.Identifier) -> None:
    if table.db and (select := table.parent_select):
        for column in select.find_all(exp.Column):
            if (column.db.lower(), column.table.lower()) == (table.db.lower(), table.name.lower()):
                column.set("table", alias.copy())
                column.set("db", None)
                column.set("catalog", None)


def written_table(statement: exp.Expr) -> exp.Table | None:
    """Returns the table whose rows or columns a statement sets, if it is that sort of statement."""
    if isinstance(statement, exp.Alter):
        actions = statement.actions
        writes = any(isinstance(action, exp.ColumnDef | exp.Drop) or action.args.get("dtype") for action in actions)
    else:
        is_create_as = isinstance(statement, exp.Create) and statement.kind == "TABLE"
        writes = is_create_as or isinstance(statement, exp.DML | exp.TruncateTable)
    named = statement.expressions[0] if isinstance(statement, exp.TruncateTable) else statement.this
    named = named.this if isinstance(named, exp.Schema) else named
    return named if writes and isinstance(named, exp.Table) else None
