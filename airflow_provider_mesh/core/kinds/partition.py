"""The kinds whose rows have no identity: a batch replaces the partitions that it holds, or is appended."""

from typing import ClassVar, Self

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.kinds.base import SOURCE, TARGET, Kind, Load
from airflow_provider_mesh.core.properties import Properties


class Partition(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_BY_PARTITION"):
    incremental: ClassVar[bool] = True
    order_matters: ClassVar[bool] = True
    forward_only: ClassVar[bool] = True

    partitioned_by: tuple[str, ...]

    @classmethod
    def read(cls, options: Properties) -> Self:
        options.require("partitioned_by", "region")
        return cls(partitioned_by=options.expressions("partitioned_by"))

    @property
    def stages(self) -> bool:
        return True

    def statements(self, load: Load) -> list[exp.Expr]:
        return _replace_partitions(load, self.partitioned_by)


class Unmanaged(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_UNMANAGED"):
    incremental: ClassVar[bool] = True
    keeps_history: ClassVar[bool] = True
    forward_only: ClassVar[bool] = True

    overwrites: tuple[str, ...] | None = None

    @classmethod
    def read(cls, options: Properties) -> Self:
        return cls(overwrites=options.expressions("partitioned_by") if options.flag("insert_overwrite") else None)

    @property
    def stages(self) -> bool:
        return self.overwrites is not None

    def statements(self, load: Load) -> list[exp.Expr]:
        return [load.insert()] if self.overwrites is None else _replace_partitions(load, self.overwrites)


def _replace_partitions(load: Load, partitioned_by: tuple[str, ...]) -> list[exp.Expr]:
    replaced = exp.Exists(this=sql.everything(load.rows, SOURCE).where(load.matching(partitioned_by)))
    return [sql.delete(sql.source(load.target, TARGET), replaced), load.insert()]
