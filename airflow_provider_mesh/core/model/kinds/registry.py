"""Finds a kind by its name, in a MODEL block or in the state."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import msgspec

from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.plugins import entry_points
from airflow_provider_mesh.core.model.kinds.base import Kind
from airflow_provider_mesh.core.model.kinds.partition import Partition, Unmanaged
from airflow_provider_mesh.core.model.kinds.scd2 import Scd2ByColumn, Scd2ByTime
from airflow_provider_mesh.core.model.kinds.time_range import TimeRange
from airflow_provider_mesh.core.model.kinds.unique_key import UniqueKey
from airflow_provider_mesh.core.model.kinds.whole import Embedded, External, Full, Managed, Seed, View

_WHOLE = (Full, Managed, Seed, View, Embedded, External)
_INCREMENTAL = (TimeRange, UniqueKey, Partition, Unmanaged, Scd2ByTime, Scd2ByColumn)
_ENTRY_POINTS = "airflow_provider_mesh.kinds"

KINDS: dict[str, type[Kind]] = {str(kind.__struct_config__.tag): kind for kind in (*_WHOLE, *_INCREMENTAL)}
KINDS["SCD_TYPE_2"] = Scd2ByTime


def kind_named(name: str) -> type[Kind]:
    """Returns a built-in kind, or one that an installed package has registered as an entry point."""
    if name.upper() not in KINDS:
        added = {kind.upper(): place for kind, place in entry_points(_ENTRY_POINTS).items()}
        if name.upper() not in added:
            raise MeshError(f"unknown kind '{name}'. {did_you_mean(name, [*KINDS, *added])}")
        KINDS[name.upper()] = pkgutil.resolve_name(added[name.upper()])
    return KINDS[name.upper()]


def decode_kind(stored: Mapping[str, Any]) -> Kind:
    """Makes a kind from its name and options, as the state keeps them."""
    try:
        return msgspec.convert(stored, kind_named(stored["name"]))
    except MeshError:
        raise MeshError(f"the state has a model of kind {stored['name']}. Install the package that adds it.") from None
