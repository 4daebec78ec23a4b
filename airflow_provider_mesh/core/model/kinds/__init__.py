"""The model kinds. A new kind is a class with `read` and `statements`, added to `AnyKind`."""

from typing import get_args

from airflow_provider_mesh.core.model.kinds.partition import Partition, Unmanaged
from airflow_provider_mesh.core.model.kinds.scd2 import Scd2ByColumn, Scd2ByTime
from airflow_provider_mesh.core.model.kinds.time_range import TimeRange
from airflow_provider_mesh.core.model.kinds.unique_key import UniqueKey
from airflow_provider_mesh.core.model.kinds.whole import Embedded, External, Full, Managed, Seed, View

AnyKind = (
    Full
    | Managed
    | Seed
    | View
    | Embedded
    | External
    | TimeRange
    | UniqueKey
    | Partition
    | Unmanaged
    | Scd2ByTime
    | Scd2ByColumn
)

KINDS: dict[str, type[AnyKind]] = {kind.__struct_config__.tag: kind for kind in get_args(AnyKind)}
KINDS["SCD_TYPE_2"] = Scd2ByTime

__all__ = ["KINDS", "AnyKind", "Embedded", "External", "Full", "Seed", "TimeRange", "UniqueKey", "Unmanaged", "View"]
