"""The kinds that have no intervals of their own: all of the result is replaced, or none is stored."""

from typing import ClassVar, Self

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties
from airflow_provider_mesh.core.model.kinds.base import Kind, Load


class Full(Kind, frozen=True, tag="FULL"):
    replaces_table: ClassVar[bool] = True

    def statements(self, load: Load) -> list[exp.Expr]:
        query = load.rows.copy() if isinstance(load.rows, exp.Query) else load.select()
        return [sql.create("TABLE", load.target, query, replace=True)]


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

    @classmethod
    def read(cls, options: Properties) -> Self:
        if not (given := options.raw("csv_settings")):
            return cls()
        csv = options.parse(options.lexer.inside(given) or given)
        quote = csv.text("quotechar", '"')
        seed = cls(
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


class View(Kind, frozen=True, tag="VIEW"):
    stores_rows: ClassVar[bool] = False

    @classmethod
    def read(cls, options: Properties) -> Self:
        options.ignore("materialized")
        return cls()

    def statements(self, load: Load) -> list[exp.Expr]:
        return [sql.create("VIEW", load.target, load.rows.copy(), replace=True)]


class Embedded(Kind, frozen=True, tag="EMBEDDED"):
    stores_rows: ClassVar[bool] = False
    has_relation: ClassVar[bool] = False


class External(Kind, frozen=True, tag="EXTERNAL"):
    stores_rows: ClassVar[bool] = False
    has_relation: ClassVar[bool] = False
