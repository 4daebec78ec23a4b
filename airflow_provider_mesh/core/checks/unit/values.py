"""The values of a fixture, as typed SQL."""

import json
import re
from collections.abc import Iterable
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.yaml import Section

DIALECT = "duckdb"
_MOMENT = re.compile(r"\d{4}-\d\d?-\d\d?(?P<time>[Tt ]+\d\d?:\d\d:\d\d(\.\d*)?(?P<zone> *(Z|[-+]\d\d?(:\d\d)?))?)?")
_AFTER_MIDNIGHT = re.compile(r"[Tt ][\d:.]*[1-9]")
_WIDER = (("INT", "BIGINT", "HUGEINT", "DOUBLE"), ("DATE", "TIMESTAMP", "TIMESTAMPTZ"))


class BareTime(str):
    """A date or a timestamp that was written without quotes."""


def value_of(section: Section) -> Any:
    """Returns a YAML value as plain data, with unquoted dates and timestamps marked as such."""
    value = section.value
    if isinstance(value, dict):
        return {key: value_of(item) for key, item in section.items()}
    if isinstance(value, list):
        return [value_of(item) for item in section]
    is_bare = section.node is not None and not getattr(section.node, "style", None)
    return BareTime(value) if isinstance(value, str) and is_bare and _MOMENT.fullmatch(value) else value


def type_of(values: Iterable[Any]) -> exp.DataType:
    """Returns the narrowest type that holds all the values."""
    present = [value for value in values if value is not None]
    if not present:
        return sql.data_type("INT", DIALECT)
    if all(isinstance(value, list) for value in present):
        element = type_of(item for value in present for item in value)
        return exp.DataType(this=exp.DataType.Type.ARRAY, expressions=[element], nested=True)
    if all(isinstance(value, dict) for value in present) and any(present):
        fields = [
            exp.ColumnDef(this=exp.to_identifier(key, quoted=True), kind=type_of(value.get(key) for value in present))
            for key in dict.fromkeys(key for value in present for key in value)
        ]
        return exp.DataType(this=exp.DataType.Type.STRUCT, expressions=fields, nested=True)
    kinds = set(map(_scalar_type, present))
    widest = next((max(kinds, key=chain.index) for chain in _WIDER if kinds <= set(chain)), None)
    return sql.data_type(widest or (kinds.pop() if len(kinds) == 1 else "TEXT"), DIALECT)


def literal(value: Any, to: exp.DataType) -> exp.Expr:
    """Returns the value as SQL of that type, unless that would round it: 1.5 must not pass for the integer 2."""
    if value is None:
        return sql.cast(exp.null(), to.copy())
    if isinstance(value, list | dict) and not to.is_type("json", *exp.DataType.TEXT_TYPES):
        return _nested(value, to)
    text = value if isinstance(value, str) else json.dumps(value)
    if to.is_type(*exp.DataType.NUMERIC_TYPES) and not to.is_type(*exp.DataType.FLOAT_TYPES) and "." in text:
        scale = int(to.expressions[1].name) if len(to.expressions) > 1 else 0
        to = to if len(text.partition(".")[2].rstrip("0")) <= scale else sql.data_type("DOUBLE", DIALECT)
    if to.is_type("date") and _AFTER_MIDNIGHT.search(text):
        to = sql.data_type("TIMESTAMP", DIALECT)
    return sql.cast(exp.Literal.string(text), to.copy())


def _nested(value: list[Any] | dict[str, Any], to: exp.DataType) -> exp.Expr:
    if isinstance(value, list) and to.is_type("array", "list"):
        return exp.Array(expressions=[literal(item, to.expressions[0]) for item in value])
    if isinstance(value, dict) and to.is_type("map"):
        keys, items = (
            [literal(item, kind) for item in part]
            for part, kind in zip((value, value.values()), to.expressions, strict=True)
        )
        return exp.Map(keys=exp.Array(expressions=keys), values=exp.Array(expressions=items))
    if isinstance(value, dict) and to.is_type("struct"):
        given = {key.lower(): item for key, item in value.items()}
        fields = [
            exp.PropertyEQ(this=field.this.copy(), expression=literal(given.pop(field.name.lower(), None), field.kind))
            for field in to.expressions
        ]
        if given:
            unknown, known = next(iter(given)), [field.name for field in to.expressions]
            raise MeshError(f"the struct has no field '{unknown}'. {did_you_mean(unknown, known)}")
        return exp.Struct(expressions=fields)
    raise MeshError(f"{json.dumps(value)} is not a value of the type {to.sql(DIALECT)}.")


def _scalar_type(value: Any) -> str:
    if isinstance(value, BareTime) and (parts := _MOMENT.fullmatch(value)):
        return "TIMESTAMPTZ" if parts["zone"] else "TIMESTAMP" if parts["time"] else "DATE"
    if isinstance(value, bool):
        return "BOOLEAN"
    if isinstance(value, int):
        return "INT" if abs(value) < 2**31 else "BIGINT" if abs(value) < 2**63 else "HUGEINT"
    return "DOUBLE" if isinstance(value, float) else "TEXT"
