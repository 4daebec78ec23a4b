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
_LIST_SQL = ("columns", "criteria")


def as_property(name: str, value: Any, dialect: str) -> str:
    """Returns a setting's value as the text of a MODEL property."""
    if name == "kind" and isinstance(value, Mapping):
        options = (f"{key} {as_property(key, item, dialect)}" for key, item in value.items() if key != "name")
        return f"{str(value.get('name')).upper()} ({', '.join(options)})"
    if name in ("audits", "signals") and isinstance(value, list):
        return _listed(_as_use(name, item, dialect) for item in value)
    if name == "time_column" and isinstance(value, Mapping):
        return _value([value.get("column"), *filter(None, [value.get("format")])], dialect)
    if name == "columns" and isinstance(value, Mapping):
        return _listed(
            f"{exp.to_identifier(str(key), quoted=True).sql(dialect)} {_sql(kind, dialect)}"
            for key, kind in value.items()
        )
    if name in _HOLD_SQL or name == "kind" or (isinstance(value, str) and _is_macro(name, value)):
        return _sql(value, dialect)
    return _value(value, dialect)


def as_call(name: str, arguments: Mapping[str, Any], dialect: str) -> str:
    """Returns the call of an audit. Text is taken as SQL, but inside a list as a value, unless that lists columns."""

    def written(key: str, value: Any) -> str:
        return _value(value, dialect) if isinstance(value, list) and key not in _LIST_SQL else _sql(value, dialect)

    return name + _listed(f"{key} := {written(key, value)}" for key, value in arguments.items())


def _as_use(setting: str, use: Any, dialect: str) -> str:
    match use:
        case [str(name), dict(arguments)]:
            return as_call(name, arguments, dialect) if setting == "audits" else name + _value(arguments, dialect)
    return _sql(use, dialect)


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
