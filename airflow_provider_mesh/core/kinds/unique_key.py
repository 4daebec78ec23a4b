"""Each batch replaces the rows with its keys and adds the rest. Nothing is deleted."""

from typing import ClassVar, Self

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.kinds.base import SOURCE, TARGET, Kind, Load
from airflow_provider_mesh.core.properties import Properties


class UniqueKey(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_BY_UNIQUE_KEY"):
    incremental: ClassVar[bool] = True
    order_matters: ClassVar[bool] = True

    unique_key: tuple[str, ...]
    when_matched: str = ""
    merge_filter: str = ""

    @classmethod
    def read(cls, options: Properties) -> Self:
        options.require("unique_key", "id")
        when_matched, merge_filter = options.raw("when_matched"), options.raw("merge_filter")
        return cls(
            unique_key=options.expressions("unique_key"),
            when_matched=(options.lexer.inside(when_matched) or when_matched).text if when_matched else "",
            merge_filter=merge_filter.text if merge_filter else "",
        )

    @property
    def unique_by(self) -> tuple[str, ...]:
        return self.unique_key

    def statements(self, load: Load) -> list[exp.Expr]:
        match = load.matching(self.unique_key)
        if self.merge_filter:
            match = exp.and_(match, load.parse(self.merge_filter))
        values = exp.Tuple(expressions=[sql.column(name, SOURCE) for name in load.columns])
        add = exp.Insert(this=exp.Tuple(expressions=[*map(sql.column, load.columns)]), expression=values)
        whens = exp.Whens(expressions=[*self._updates(load), exp.When(matched=False, then=add)])
        target, source = sql.source(load.target, TARGET), sql.source(load.rows, SOURCE)
        return [exp.Merge(this=target, using=source, on=match, whens=whens)]

    def _updates(self, load: Load) -> list[exp.Expr]:
        if not self.when_matched:
            changes = [sql.column(name).eq(sql.column(name, SOURCE)) for name in load.columns]
            return [exp.When(matched=True, then=exp.Update(expressions=changes))]
        whens = load.parse(f"MERGE INTO target USING source ON TRUE {self.when_matched}").args["whens"]
        for update in whens.find_all(exp.Update):
            for change in update.expressions:
                change.this.set("table", None)
        return list(whens.expressions)
