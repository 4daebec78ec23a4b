"""INCREMENTAL_BY_UNIQUE_KEY."""

from functools import lru_cache
from typing import ClassVar

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.model.kinds.base import Kind, Load
from airflow_provider_mesh.core.warehouse.writes import SOURCE, Merge, Write


class UniqueKey(Kind, frozen=True, kw_only=True, tag="INCREMENTAL_BY_UNIQUE_KEY"):
    """Each batch replaces the rows with its keys and adds the rest. Nothing is deleted."""

    incremental: ClassVar[bool] = True
    order_matters: ClassVar[bool] = True

    unique_key: tuple[str, ...]
    when_matched: str = ""
    merge_filter: str = ""

    @property
    def unique_by(self) -> tuple[str, ...]:
        return self.unique_key

    @property
    def accumulates(self) -> bool:
        return bool(self.when_matched) and _builds_on_target(self.when_matched)

    def write(self, load: Load) -> Write:
        add = sql.when_new(load.columns, [sql.column(name, SOURCE) for name in load.columns])
        condition = load.parse(self.merge_filter) if self.merge_filter else None
        return Merge(load.rows, load.keys(self.unique_key), [*self._updates(load), add], condition)

    def _updates(self, load: Load) -> list[exp.When]:
        if not self.when_matched:
            changes = [sql.column(name).eq(sql.column(name, SOURCE)) for name in load.columns]
            return [exp.When(matched=True, then=exp.Update(expressions=changes))]
        whens = load.parse(f"MERGE INTO target USING source ON TRUE {self.when_matched}").args["whens"]
        for update in whens.find_all(exp.Update):
            for change in update.expressions:
                change.this.set("table", None)
        return list(whens.expressions)


@lru_cache(maxsize=256)
def _builds_on_target(when_matched: str) -> bool:
    """Tells whether merging the same rows twice may give another result than merging them once. In doubt, yes.

    >>> [
    ...     _builds_on_target(f"WHEN MATCHED THEN UPDATE SET target.n = {value}")
    ...     for value in ("source.n", "GREATEST(target.n, source.n)", "target.n + source.n", "target.other")
    ... ]
    [False, False, True, True]
    """
    try:
        whens = sql.parse(f"MERGE INTO target USING source ON TRUE {when_matched}", "duckdb").args["whens"]
    except MeshError:
        return True
    actions = [when.args["then"] for when in whens.expressions]
    if any(action.name.upper() == "DELETE" for action in actions) or "@" in when_matched:
        return True
    changes = [change for action in actions if isinstance(action, exp.Update) for change in action.expressions]
    return not all(
        isinstance(change, exp.EQ) and _only_chooses(change.expression, change.this.name.lower()) for change in changes
    )


def _only_chooses(value: exp.Expr, column: str) -> bool:
    """Tells whether the value is either what the column holds already, or does not depend on the target."""
    if isinstance(value, exp.Column) and value.name.lower() == column:
        return True
    if isinstance(value, exp.Coalesce | exp.Greatest | exp.Least | exp.Paren):
        options = [value.this, *value.expressions]
    elif isinstance(value, exp.Case):
        options = [*value.args["ifs"], value.args.get("default")]
    elif isinstance(value, exp.If):
        options = [value.args["true"], value.args.get("false")]
    else:
        return all(read.table.lower() == SOURCE for read in value.find_all(exp.Column))
    return all(_only_chooses(option, column) for option in options if option)
