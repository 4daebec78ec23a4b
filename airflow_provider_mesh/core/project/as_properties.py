"""Writes settings from YAML or Python as they would stand in a MODEL block, so that one reader serves all."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

_HOLD_SQL = {
    "name",
    "gateway",
    "when_matched",
    "merge_filter",
    "time_data_type",
    "unique_key",
    "partitioned_by",
    "depends_on",
}


def as_property(name: str, value: Any, dialect: str) -> str:
    if name == "kind" and isinstance(value, Mapping):
        options = (f"{key} {as_property(key, one, dialect)}" for key, one in value.items() if key != "name")
        return f"{str(value.get('name')).upper()} ({', '.join(options)})"
    if name in ("audits", "signals"):
        write = as_call if name == "audits" else _as_signal
        return _listed(one if isinstance(one, str) else write(one[0], one[1], dialect) for one in value)
    if name == "columns" and isinstance(value, Mapping):
        return _listed(
            f"{exp.to_identifier(str(key), quoted=True).sql(dialect)} {_sql(kind, dialect)}"
            for key, kind in value.items()
        )
    if name in _HOLD_SQL or name == "kind" or (isinstance(value, str) and _is_macro(name, value)):
        return _sql(value, dialect)
    return _value(value, dialect)


def as_call(name: str, arguments: Mapping[str, Any], dialect: str) -> str:
    return name + _listed(f"{key} := {_sql(value, dialect)}" for key, value in arguments.items())


def _as_signal(name: str, arguments: Mapping[str, Any], dialect: str) -> str:
    return name + _value(arguments, dialect)


def _is_macro(name: str, text: str) -> bool:
    return text.startswith("@") and not (name.endswith("cron") and text.endswith("ly")) and name != "owner"


def _listed(items: Any) -> str:
    return f"({', '.join(items)})"


def _sql(value: Any, dialect: str) -> str:
    if isinstance(value, list | tuple | set):
        return _listed(_sql(item, dialect) for item in value)
    return str(value) if isinstance(value, str) else _value(value, dialect)


def _value(value: Any, dialect: str) -> str:
    if isinstance(value, Mapping):
        return _listed(f"{key} := {_value(item, dialect)}" for key, item in value.items())
    if isinstance(value, list | tuple | set):
        return _listed(_value(item, dialect) for item in value)
    return exp.convert(value if isinstance(value, exp.Expr | int | float | None) else str(value)).sql(dialect)
