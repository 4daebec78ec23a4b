"""A checksum of rows. Trino's own `checksum` of a row is linear, so it misses values that move between rows."""

from sqlglot import exp

from airflow_provider_mesh.core import sql

# Trino limits the number of items in an array's constructor.
_MOST_ITEMS = 200


def checksum(columns: sql.Columns) -> exp.Expr:
    """Sums a hash of each row's text."""
    row = _listed([_as_text(sql.column(name), sql.data_type(kind, "trino")) for name, kind in columns.items()])
    hashed = sql.call("FROM_BIG_ENDIAN_64", sql.call("XXHASH64", sql.call("TO_UTF8", row)))
    return sql.total(sql.cast(hashed, sql.data_type("decimal(38, 0)", "trino")))


def _as_text(value: exp.Expr, kind: exp.DataType, depth: int = 0) -> exp.Expr:
    """Spells out a nested value part by part, as not every type inside one can be cast to JSON. NULL stays NULL."""
    item = exp.column(f"_item_{depth}")

    def each(items: exp.Expr, text: exp.Expr) -> exp.Expr:
        return sql.call("TRANSFORM", items, exp.Lambda(this=text, expressions=[item.this.copy()]))

    def fields(row: exp.Expr, kinds: list[exp.DataType]) -> exp.Expr:
        return _listed([_as_text(_field(row, position), part, depth + 1) for position, part in enumerate(kinds, 1)])

    if kind.is_type("array"):
        return _as_json(each(value, _as_text(item, kind.expressions[0], depth + 1)))
    if kind.is_type("map"):
        return _as_json(sql.call("ARRAY_SORT", each(sql.call("MAP_ENTRIES", value), fields(item, kind.expressions))))
    if kind.is_type("struct"):
        kinds = [field.args.get("kind") or field for field in kind.expressions]
        return exp.case().when(exp.not_(value.is_(exp.null())), fields(value, kinds))
    if kind.is_type("json"):
        return sql.call("JSON_FORMAT", value)
    if kind.is_type("varbinary"):
        return sql.call("TO_HEX", value)
    return sql.cast(value, exp.DataType.build("text"))


def _field(row: exp.Expr, position: int) -> exp.Expr:
    return exp.Bracket(this=row.copy(), expressions=[exp.convert(position)], offset=1)


def _listed(texts: list[exp.Expr]) -> exp.Expr:
    if len(texts) > _MOST_ITEMS:
        return _listed([_listed(texts[start : start + _MOST_ITEMS]) for start in range(0, len(texts), _MOST_ITEMS)])
    return _as_json(exp.Array(expressions=texts))


def _as_json(texts: exp.Expr) -> exp.Expr:
    return sql.call("JSON_FORMAT", sql.cast(texts, exp.DataType.build("json")))
