"""Turns the properties of a model into a `Model`, whichever kind of file they came from."""

import re
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError, located
from airflow_provider_mesh.core.common.time.cron import unit_of
from airflow_provider_mesh.core.common.time.moments import is_relative, read_end, read_start
from airflow_provider_mesh.core.common.time.units import Unit
from airflow_provider_mesh.core.loaders.sqlmesh.kinds import read_kind
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties, read_pairs
from airflow_provider_mesh.core.model.definition import Model, Signal
from airflow_provider_mesh.core.model.kinds.base import Kind
from airflow_provider_mesh.core.model.kinds.registry import kind_named
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.lexer import Fragment, unquote
from airflow_provider_mesh.core.sql.outputs import folded

_POLICIES = ("error", "warn", "allow", "ignore")
_WITHOUT_EFFECT = (
    *("retention", "table_format", "storage_format", "clustered_by", "references", "column_descriptions", "project"),
    *("physical_properties", "table_properties", "virtual_properties", "physical_schema_override", "optimize_query"),
    *("formatting", "batch_concurrency", "validate_query", "time_column_format", "dialect", "enabled", "blueprints"),
    "session_properties",
)
_UNSUPPORTED = ("physical_version", "grants", "grants_target_layer")
_UNIT_SPELLINGS = {"half-hour": "half_hour", "quarter-hour": "quarter_hour", "five-minute": "five_minute"}


def read_name(properties: Properties, catalog: str) -> str:
    """Returns the model's key, from its `name` property."""
    value = properties.require("name", "schema.table")
    text = _name(value)
    if not re.fullmatch(r'(?:[^\s"`]|"[^"]*"|`[^`]*`)+', text):
        raise value.error(f"expected one name, but found: {text[:60]}. Is a comma missing?")
    return names.with_schema(names.read_key(text, properties.lexer.dialect, catalog, value.at))


def read_model(properties: Properties, catalog: str, **source: Any) -> Model:
    """Returns the model that the properties describe. `source` holds its other fields, such as the query."""
    kind, options = _read_kind(properties)
    dialect = properties.lexer.dialect
    for name in _UNSUPPORTED:
        if (value := properties.values.get(name)) and value.text != "()":
            raise value.error(f"the property '{name}' is not supported. Remove it, or use a statement after the query.")
    if (value := properties.values.get("session_properties")) and "authorization" in value.text.lower():
        raise value.error("the session property 'authorization' is not supported. Set the user in the connection.")
    fields = {
        "name": read_name(properties, catalog),
        "at": properties.at,
        "dialect": dialect,
        "kind": kind,
        "columns": _read_columns(properties),
        "stamp": properties.text("stamp"),
        "partitioned_by": properties.expressions("partitioned_by"),
        "parents": tuple(
            names.read_key(_name(parent), dialect, catalog, parent.at) for parent in properties.items("depends_on")
        ),
        "signals": _read_signals(properties),
        "owner": _read_owner(properties),
        "description": properties.text("description", source.pop("description", "")),
        "tags": properties.words("tags"),
        "grains": _read_grains(properties),
        "lint": dict.fromkeys(map(str.lower, properties.words("ignored_rules")), "ignore"),
        **_read_schedule(properties),
        **_read_loading(options, kind),
    }
    model = Model(**(fields | source))
    properties.ignore(*_WITHOUT_EFFECT, *_UNSUPPORTED, "audits", "gateway", *options.known)
    properties.refuse_unknown("MODEL")
    options.ignore(*properties.values, "batch_concurrency", "dialect")
    options.refuse_unknown(f"kind {kind.name}")
    return model


def kind_options(properties: Properties) -> tuple[str, Properties]:
    """Returns the kind's name and its options, which may stand inside its brackets or beside it."""
    given = properties.raw("kind") or Fragment("VIEW", properties.at)
    if given.text.startswith("@"):
        given = properties.require("kind", "FULL")
    name, arguments = properties.lexer.call(given)
    options = properties.parse(arguments)
    beside = {key: value for key, value in properties.values.items() if key not in ("columns", "name")}
    options.values = beside | options.values
    options.at = given.at
    if name.upper() == "CUSTOM":
        raise given.error("the kind CUSTOM is not supported. Use a built-in kind, with statements around the query.")
    with located(given.at):
        kind_named(name)
    return name.upper(), options


def _read_kind(properties: Properties) -> tuple[Kind, Properties]:
    name, options = kind_options(properties)
    if name == "SEED":
        options.ignore("path")
    return read_kind(kind_named(name), options), options


def _read_schedule(properties: Properties) -> dict[str, Any]:
    if (bare := properties.raw("cron")) and re.fullmatch(r"@(hour|dai|week|month|year|annual)ly", bare.text):
        properties.values["cron"] = Fragment(f"'{bare.text}'", bare.at)
    cron = properties.text("cron", "@daily", unit_of)
    unit = properties.choice("interval_unit", [*Unit, *_UNIT_SPELLINGS], unit_of(cron))
    start, end = (properties.text(name, check=lambda text: read_start(text, 0)) for name in ("start", "end"))
    if start and end and not is_relative(start) and not is_relative(end) and read_start(start, 0) >= read_end(end, 0):
        raise properties.values["end"].error(f"the end, {end}, is before the start, {start}.")
    return {
        "cron": cron,
        "cron_tz": properties.text("cron_tz", "UTC", _check_zone),
        "unit": Unit(_UNIT_SPELLINGS.get(unit, unit)),
        "start": start,
        "end": end,
        "allow_partials": properties.flag("allow_partials"),
    }


def _read_loading(options: Properties, kind: Kind) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "forward_only": options.flag("forward_only", kind.forward_only),
        "disable_restatement": options.flag("disable_restatement", kind.keeps_history),
        "on_destructive_change": options.choice("on_destructive_change", _POLICIES, "error"),
        "on_additive_change": options.choice("on_additive_change", _POLICIES, "allow"),
        "auto_restatement_cron": options.text("auto_restatement_cron", check=unit_of),
        "batch_size": options.count("batch_size", 1),
    }
    if kind.incremental and not kind.keeps_history:
        fields["lookback"] = options.count("lookback", 0) or 0
    if kind.time:
        fields["auto_restatement_intervals"] = options.count("auto_restatement_intervals", 1)
    return fields


def _check_zone(zone: str) -> None:
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise MeshError(f"'{zone}' is not a time zone. Write one such as 'Europe/Paris'.") from None


def _name(value: Fragment) -> str:
    return unquote(value.text) if value.text.startswith("'") else value.text


def _read_owner(properties: Properties) -> str:
    owner = properties.raw("owner")
    return owner.text if owner and re.fullmatch(r"[\w.+-]+@[\w.-]+", owner.text) else properties.text("owner")


def _read_columns(properties: Properties) -> dict[str, str]:
    columns, dialect = {}, properties.lexer.dialect
    for item in properties.items("columns"):
        name = next(properties.lexer.tokens(item))
        if not (kind := unquote(item.part(name.end()).text)):
            raise item.error(f"the column {name[0]} has no type. Write: columns ({name[0]} TEXT)")
        try:
            spelling = folded(unquote(name[0]), dialect, quoted=not name["word"])
            columns[spelling] = sql.data_type(kind, dialect).sql(dialect)
        except MeshError as error:
            raise item.error(error.message) from None
    return columns


def _read_grains(properties: Properties) -> tuple[tuple[str, ...], ...]:
    lexer = properties.lexer
    several = [tuple(unquote(column.text) for column in lexer.items(grain)) for grain in properties.items("grains")]
    single = tuple(unquote(column.text) for column in properties.items("grain"))
    return tuple(filter(None, [single, *several]))


def _read_signals(properties: Properties) -> tuple[Signal, ...]:
    given, lexer = properties.raw("signals"), properties.lexer
    calls = [lexer.call(item) for item in lexer.items(given)] if given else []
    return tuple(
        Signal(name.lower(), {key: value.text for key, value in read_pairs(pairs, lexer).items()})
        for name, pairs in calls
    )
