"""The kinds whose rows have no identity: a batch replaces the partitions that it holds, or is appended."""

from typing import ClassVar, Self

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties
from airflow_provider_mesh.core.model.kinds.base import SOURCE, TARGET, Kind, Load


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
    def identity(self) -> tuple[str, ...]:
        return self.partitioned_by

    def statements(self, load: Load) -> list[exp.Expr]:
        return _replace_partitions(self, load)


class Unmanaged(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_UNMANAGED"):
    incremental: ClassVar[bool] = True
    keeps_history: ClassVar[bool] = True
    forward_only: ClassVar[bool] = True

    overwrites: tuple[str, ...] | None = None

    @classmethod
    def read(cls, options: Properties) -> Self:
        return cls(overwrites=options.expressions("partitioned_by") if options.flag("insert_overwrite") else None)

    @property
    def identity(self) -> tuple[str, ...]:
        return self.overwrites or ()

    @property
    def appends(self) -> bool:
        return self.overwrites is None

    @property
    def stages(self) -> bool:
        return not self.appends

    def statements(self, load: Load) -> list[exp.Expr]:
        return [load.insert()] if self.appends else _replace_partitions(self, load)


def _replace_partitions(kind: Kind, load: Load) -> list[exp.Expr]:
    replaced = exp.Exists(this=sql.everything(load.rows, SOURCE).where(load.matching(kind.identity)))
    return [sql.delete(sql.source(load.target, TARGET), replaced), load.insert()]
