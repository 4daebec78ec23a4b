"""INCREMENTAL_BY_TIME_RANGE."""

from typing import ClassVar

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.model.kinds.base import Kind, Load
from airflow_provider_mesh.core.model.kinds.time_column import TimeColumn
from airflow_provider_mesh.core.warehouse.writes import ReplaceWhere, Write


class TimeRange(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_BY_TIME_RANGE"):
    """Each batch replaces the rows whose time column lies in it."""

    incremental: ClassVar[bool] = True

    time_column: str
    format: str

    @property
    def time(self) -> TimeColumn:
        return TimeColumn(self.time_column, self.format)

    def write(self, load: Load) -> Write:
        inside = self.touches(load)
        return ReplaceWhere(sql.everything(load.rows).where(inside), [*load.columns], inside)
