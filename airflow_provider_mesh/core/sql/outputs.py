"""Names a query's columns as SQLMesh does, so that they do not depend on the warehouse."""

from sqlglot import Dialect, exp
from sqlglot.dialects.dialect import NormalizationStrategy


def name_columns(query: exp.Expr, dialect: str, *, keep_case: bool) -> None:
    """Gives the query's columns their names as aliases, where a warehouse might name them otherwise. Changes the tree.

    >>> from sqlglot import parse_one
    >>> name_columns(query := parse_one("SELECT id::INT, Total, n"), "duckdb", keep_case=False)
    >>> query.sql()
    'SELECT CAST(id AS INT) AS id, Total AS total, n'
    """
    for select in list(query.find_all(exp.Select)):
        for projection in list(select.expressions):
            if not (written := _written_name(projection)):
                continue
            name = written.name if keep_case else folded(written.name, dialect, quoted=written.quoted)
            if isinstance(projection, exp.Alias):
                written.set("this", name)
            elif name != written.name or not isinstance(projection, exp.Column):
                alias = exp.Alias(alias=exp.Identifier(this=name, quoted=written.quoted))
                projection.replace(alias).set("this", projection)


def folded(name: str, dialect: str, *, quoted: bool) -> str:
    """Returns a name in lower case, unless it is quoted and the dialect tells `"A"` from `"a"`."""
    if name.islower():
        return name
    ignores_case = Dialect.get_or_raise(dialect).normalization_strategy is NormalizationStrategy.CASE_INSENSITIVE
    # DuckDB folds ASCII alone: to it, É and é are two names.
    return name.encode().lower().decode() if ignores_case or not quoted else name


def _written_name(projection: exp.Expr) -> exp.Identifier | None:
    node = projection.args["alias"] if isinstance(projection, exp.Alias) else projection
    while isinstance(node, exp.Cast | exp.Paren | exp.Column | exp.Dot):
        node = node.expression if isinstance(node, exp.Dot) else node.this
    return node if isinstance(node, exp.Identifier) else None
