"""The kinds that have no intervals of their own: all of the result is replaced, or none is stored."""

from typing import ClassVar

from airflow_provider_mesh.core.model.kinds.base import Kind, Load
from airflow_provider_mesh.core.warehouse.writes import ReplaceTable, Write


class Full(Kind, frozen=True, tag="FULL"):
    """Each run replaces the whole table."""

    replaces_table: ClassVar[bool] = True

    def write(self, load: Load) -> Write:
        return ReplaceTable(load.rows)


class Managed(Full, frozen=True, tag="MANAGED"):
    """Built as FULL is."""


class Seed(Full, frozen=True, kw_only=True, tag="SEED"):
    """A table that is loaded from a CSV file. The fields say how to read it."""

    delimiter: str = ""
    quote: str = '"'
    escape: str = '"'
    encoding: str = "utf-8"
    trim: bool = False
    null_words: tuple[str, ...] = ()
    default_null_words: bool = True


class View(Kind, frozen=True, tag="VIEW"):
    """A view, which stores no rows."""

    stores_rows: ClassVar[bool] = False


class Embedded(Kind, frozen=True, tag="EMBEDDED"):
    """A query that is put into its readers as a subquery, like dbt's ephemeral models."""

    is_inlined: ClassVar[bool] = True
    stores_rows: ClassVar[bool] = False
    has_relation: ClassVar[bool] = False


class External(Kind, frozen=True, tag="EXTERNAL"):
    """A table that something else fills, like a dbt source."""

    is_external: ClassVar[bool] = True
    stores_rows: ClassVar[bool] = False
    has_relation: ClassVar[bool] = False
