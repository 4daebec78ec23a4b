"""The kinds that have no intervals of their own: all of the result is replaced, or none is stored."""

from typing import ClassVar

from airflow_provider_mesh.core.model.kinds.base import Kind, Load
from airflow_provider_mesh.core.warehouse.writes import ReplaceTable, Write


class Full(Kind, frozen=True, tag="FULL"):
    replaces_table: ClassVar[bool] = True

    def write(self, load: Load) -> Write:
        return ReplaceTable(load.rows)


class Managed(Full, frozen=True, tag="MANAGED"):
    pass


class Seed(Full, frozen=True, kw_only=True, tag="SEED"):
    delimiter: str = ""
    quote: str = '"'
    escape: str = '"'
    encoding: str = "utf-8"
    trim: bool = False
    null_words: tuple[str, ...] = ()
    default_null_words: bool = True


class View(Kind, frozen=True, tag="VIEW"):
    stores_rows: ClassVar[bool] = False


class Embedded(Kind, frozen=True, tag="EMBEDDED"):
    is_inlined: ClassVar[bool] = True
    stores_rows: ClassVar[bool] = False
    has_relation: ClassVar[bool] = False


class External(Kind, frozen=True, tag="EXTERNAL"):
    is_external: ClassVar[bool] = True
    stores_rows: ClassVar[bool] = False
    has_relation: ClassVar[bool] = False
