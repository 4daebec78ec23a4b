"""Reads a kind's options from a MODEL block."""

from collections.abc import Callable
from typing import Any

import msgspec
from sqlglot import Dialect
from sqlglot.time import format_time

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties
from airflow_provider_mesh.core.model.kinds.base import Kind
from airflow_provider_mesh.core.model.kinds.partition import Partition, Unmanaged
from airflow_provider_mesh.core.model.kinds.scd2 import Scd2ByColumn, Scd2ByTime
from airflow_provider_mesh.core.model.kinds.time_range import TimeRange
from airflow_provider_mesh.core.model.kinds.unique_key import UniqueKey
from airflow_provider_mesh.core.model.kinds.whole import Seed, View

# For a dialect whose own formats are written with `%`.
_LETTERS = {"YYYY": "%Y", "yyyy": "%Y", "MM": "%m", "DD": "%d", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


def read_kind(kind: type[Kind], options: Properties) -> Kind:
    """Makes a kind from its options. One that has no reader below is read by the types of its fields."""
    if kind in _READERS:
        return _READERS[kind](options)
    given: dict[str, object] = {}
    for option in msgspec.structs.fields(kind):
        if options.require(option.name, "...") if option.required else options.get(option.name):
            given[option.name] = _BY_TYPE[option.type](options, option.name)
    return kind(**given)


def _time_range(options: Properties) -> TimeRange:
    options.require("time_column", "event_date")
    options.ignore("partition_by_time_column")
    name, *given = options.words("time_column") or [""]
    time_format = given[0] if given else options.text("time_column_format", "%Y-%m-%d")
    if "%" not in time_format:
        letters = Dialect.get_or_raise(options.lexer.dialect).TIME_MAPPING
        time_format = (
            format_time(time_format, letters if "yyyy" in map(str.lower, letters) else _LETTERS) or time_format
        )
    return TimeRange(time_column=name.lower(), format=time_format)


def _partition(options: Properties) -> Partition:
    options.require("partitioned_by", "region")
    return Partition(partitioned_by=options.expressions("partitioned_by"))


def _unmanaged(options: Properties) -> Unmanaged:
    return Unmanaged(overwrites=options.expressions("partitioned_by") if options.flag("insert_overwrite") else None)


def _unique_key(options: Properties) -> UniqueKey:
    options.require("unique_key", "id")
    when_matched, merge_filter = options.raw("when_matched"), options.raw("merge_filter")
    return UniqueKey(
        unique_key=options.expressions("unique_key"),
        when_matched=(options.lexer.inside(when_matched) or when_matched).text if when_matched else "",
        merge_filter=merge_filter.text if merge_filter else "",
    )


def read_seed(options: Properties) -> Seed:
    """Returns the SEED kind with its `csv_settings`."""
    if not (given := options.raw("csv_settings")):
        return Seed()
    csv = options.parse(options.lexer.inside(given) or given)
    quote = csv.text("quotechar", '"')
    seed = Seed(
        delimiter=csv.text("delimiter").replace("\\t", "\t"),
        quote=quote,
        escape=csv.text("escapechar", quote),
        encoding=csv.text("encoding", "utf-8"),
        trim=csv.flag("skipinitialspace"),
        null_words=csv.words("na_values"),
        default_null_words=csv.flag("keep_default_na", True),
    )
    csv.ignore("doublequote", "lineterminator")
    csv.refuse_unknown("csv_settings")
    return seed


def _view(options: Properties) -> View:
    options.ignore("materialized")
    return View()


def _scd2_by_time(options: Properties) -> Scd2ByTime:
    return Scd2ByTime(
        **_scd2(options),
        updated_at=options.text("updated_at_name", "updated_at").lower(),
        updated_at_as_valid_from=options.flag("updated_at_as_valid_from"),
    )


def _scd2_by_column(options: Properties) -> Scd2ByColumn:
    options.require("columns", "[name, price]")
    every = [item.text.strip("'") for item in options.items("columns")] == ["*"]
    return Scd2ByColumn(
        **_scd2(options),
        watched=() if every else options.expressions("columns"),
        execution_time_as_valid_from=options.flag("execution_time_as_valid_from"),
        updated_at=options.text("updated_at_name").lower(),
    )


def _scd2(options: Properties) -> dict[str, Any]:
    options.require("unique_key", "id")
    time_type = options.get("time_data_type")
    return {
        "unique_key": options.expressions("unique_key"),
        "valid_from": options.text("valid_from_name", "valid_from").lower(),
        "valid_to": options.text("valid_to_name", "valid_to").lower(),
        "time_type": sql.data_type(time_type.text.strip("'"), options.lexer.dialect).sql("duckdb")
        if time_type
        else "TIMESTAMP",
        "invalidate_hard_deletes": options.flag("invalidate_hard_deletes"),
    }


_READERS: dict[type[Kind], Callable[[Properties], Kind]] = {
    TimeRange: _time_range,
    Partition: _partition,
    Unmanaged: _unmanaged,
    UniqueKey: _unique_key,
    Seed: read_seed,
    View: _view,
    Scd2ByTime: _scd2_by_time,
    Scd2ByColumn: _scd2_by_column,
}
_BY_TYPE: dict[object, Callable[[Properties, str], object]] = {
    str: Properties.text,
    bool: Properties.flag,
    int: lambda options, name: options.count(name, 0),
    tuple[str, ...]: Properties.expressions,
}
