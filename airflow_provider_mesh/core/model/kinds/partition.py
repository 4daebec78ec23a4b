"""The kinds whose rows have no identity: a batch replaces the partitions that it holds, or is appended."""

from typing import ClassVar

from airflow_provider_mesh.core.model.kinds.base import Kind, Load
from airflow_provider_mesh.core.warehouse.writes import Append, ReplacePartitions, Write


class Partition(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_BY_PARTITION"):
    """Each batch replaces the partitions in which it has rows."""

    incremental: ClassVar[bool] = True
    order_matters: ClassVar[bool] = True
    forward_only: ClassVar[bool] = True

    partitioned_by: tuple[str, ...]

    @property
    def identity(self) -> tuple[str, ...]:
        return self.partitioned_by

    def write(self, load: Load) -> Write:
        return _replace_partitions(self, load)


class Unmanaged(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_UNMANAGED"):
    """Each batch is appended or, if `overwrites` is set, replaces the partitions by those columns."""

    incremental: ClassVar[bool] = True
    keeps_history: ClassVar[bool] = True
    is_idempotent: ClassVar[bool] = False
    forward_only: ClassVar[bool] = True

    overwrites: tuple[str, ...] | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        return self.overwrites or ()

    @property
    def appends(self) -> bool:
        return self.overwrites is None

    def write(self, load: Load) -> Write:
        return Append(load.rows, [*load.columns]) if self.appends else _replace_partitions(self, load)


def _replace_partitions(kind: Kind, load: Load) -> Write:
    return ReplacePartitions(load.rows, [*load.columns], load.keys(kind.identity), load.rows)
