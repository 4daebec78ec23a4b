"""A table as it would be after a batch: its stored rows, less those that the batch deletes, plus a scratch table.

A batch that only inserts, or deletes by a plain condition, costs its own size. Any other works on a copy of the table.
"""

from typing import TYPE_CHECKING

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.warehouse.base import Draft

if TYPE_CHECKING:
    from airflow_provider_mesh.core.warehouse.trino.warehouse import Trino

_CHANGES_ROWS = exp.Insert | exp.Delete | exp.Update | exp.Merge


class IcebergDraft(Draft):
    def __init__(self, warehouse: "Trino", table: exp.Table) -> None:
        self._warehouse, self.table = warehouse, table
        self._added: exp.Table | None = None
        self._deleted: list[exp.Expr] = []
        self._is_whole = False
        """The scratch table holds all of the rows."""
        self._afterwards: list[exp.Expr] = []

    def take(self, statement: exp.Expr) -> int | None:
        """Applies a statement that is aimed at the table, and returns the rows written. None for any other."""
        if isinstance(statement, exp.Command) and self.table.name in statement.sql():
            self._afterwards.append(statement)
            return 0
        if isinstance(statement, exp.TruncateTable) and any(map(self._is_table, statement.expressions)):
            statement = sql.delete(self.table)
        if isinstance(statement, exp.Query) or not self._is_table(_target(statement)):
            return None
        if isinstance(statement, exp.Create) and statement.expression:
            return self._replace(statement.expression)
        if isinstance(statement, _CHANGES_ROWS):
            return self._change_rows(statement)
        if not isinstance(statement, exp.Alter) or not statement.find(exp.ColumnDef, exp.AlterColumn, exp.Drop):
            self._afterwards.append(statement)
            return 0
        if not self._is_whole:
            self._warehouse.send(statement)
        return self._warehouse.send(self._aimed_at_scratch(statement)) if self._added else 0

    def seen_by(self, statement: exp.Expr) -> exp.Expr:
        """Makes the statement read the draft where it names the table, in place."""
        if self._added or self._deleted:
            for node in [one for one in statement.find_all(exp.Table) if self._is_table(one)]:
                alias = node.args.get("alias") or exp.TableAlias(this=node.this)
                node.replace(exp.Subquery(this=self._rows(), alias=alias))
        return statement

    def undo_mark(self) -> str:
        return f"{self._warehouse.client.id} {self._warehouse.snapshot(self.table)}"

    def undo(self, mark: str) -> None:
        client_id, _, snapshot = mark.partition(" ")
        self._warehouse.client.end_queries_of(client_id)
        if snapshot and self._warehouse.snapshot(self.table) not in (snapshot, ""):
            self._warehouse.roll_back(self.table, int(snapshot))

    def publish(self) -> None:
        warehouse, added, deleted = self._warehouse, self._added, self._deleted
        self._added, self._deleted = None, []
        if added and self._is_whole:
            warehouse.send(warehouse.laid_out(sql.create("TABLE", self.table, sql.everything(added), replace=True)))
        elif added and deleted:
            warehouse.send(_swap(self.table, exp.or_(*deleted), added, list(warehouse.columns(added))))
        elif added:
            warehouse.send(exp.Insert(this=self.table.copy(), expression=sql.everything(added)))
        elif deleted:
            warehouse.send(sql.delete(self.table, exp.or_(*deleted)))
        for statement in self._afterwards:
            warehouse.send(statement)

    def _change_rows(self, statement: exp.Expr) -> int:
        if isinstance(statement, exp.Insert):
            if not self._added:
                self._added, _ = self._warehouse.scratch(sql.everything(self.table).limit(0))
        elif isinstance(statement, exp.Delete) and not statement.args.get("where"):
            return self._replace(sql.everything(self.table).limit(0))
        elif not self._is_whole and (condition := _plain_condition(statement)):
            self._deleted.append(condition)
            if not self._added:
                return 0
        elif not self._is_whole:
            self._replace(sql.everything(self.table))
        return self._warehouse.send(self.seen_by(self._aimed_at_scratch(statement)))

    def _replace(self, query: exp.Expr) -> int:
        self._added, rows = self._warehouse.scratch(query)
        self._deleted, self._is_whole = [], True
        return rows

    def _rows(self) -> exp.Query:
        if self._added and self._is_whole:
            return sql.everything(self._added)
        kept = sql.everything(self.table)
        if self._deleted:
            kept = kept.where(exp.not_(exp.func("COALESCE", exp.or_(*self._deleted), exp.false())))
        return kept.union(sql.everything(self._added), distinct=False) if self._added else kept

    def _aimed_at_scratch(self, statement: exp.Expr) -> exp.Expr:
        assert self._added is not None
        statement = _as_merge(statement) if statement.args.get("from_") else statement.copy()
        target = _target(statement)
        assert target is not None
        if isinstance(statement, exp.Merge):
            target.replace(sql.source(self._added, target.alias_or_name))
            return statement
        # Trino allows no alias on the target of any other statement.
        for column in () if isinstance(statement, exp.Insert) else statement.find_all(exp.Column):
            if column.table == target.alias_or_name:
                column.set("table", self._added.this.copy())
        target.replace(self._added.copy())
        return statement

    def _is_table(self, other: exp.Expr | None) -> bool:
        return isinstance(other, exp.Table) and (other.db, other.name) == (self.table.db, self.table.name)


def _target(statement: exp.Expr) -> exp.Table | None:
    named = statement.args.get("securable") or statement.this
    named = named.this if isinstance(named, exp.Schema) else named
    return named if isinstance(named, exp.Table) else None


def _plain_condition(statement: exp.Expr) -> exp.Expr | None:
    """That of a DELETE which looks at nothing but the row."""
    if not isinstance(statement, exp.Delete) or statement.find(exp.Query):
        return None
    condition: exp.Expr = statement.args["where"].this
    return None if any(column.table for column in condition.find_all(exp.Column)) else condition.copy()


def _as_merge(update: exp.Expr) -> exp.Merge:
    """Trino has no UPDATE ... FROM."""
    update = update.copy()
    change = exp.When(matched=True, then=exp.Update(expressions=update.expressions))
    condition = update.args["where"].this if update.args.get("where") else exp.true()
    return exp.Merge(
        this=update.this, using=update.args["from_"].this, on=condition, whens=exp.Whens(expressions=[change])
    )


def _swap(table: exp.Table, deleted: exp.Expr, added: exp.Table, columns: list[str]) -> exp.Merge:
    """A DELETE and an INSERT as one statement. One extra source row matches all that is to go."""
    deletes, values = sql.column("_mesh_deletes"), [sql.column(f"_mesh_{n}") for n in range(len(columns))]
    renamed = [sql.column(name).as_(value.this) for name, value in zip(columns, values, strict=True)]
    source = sql.select([exp.false().as_(deletes.this), *renamed], added).union(
        exp.select(exp.true(), *(exp.null() for _ in columns)), distinct=False
    )
    insert = exp.Insert(
        this=exp.Tuple(expressions=[*map(sql.column, columns)]), expression=exp.Tuple(expressions=values)
    )
    whens = [
        exp.When(matched=True, then=exp.var("DELETE")),
        exp.When(matched=False, condition=exp.not_(deletes), then=insert),
    ]
    return exp.Merge(
        this=table.copy(),
        using=sql.source(source, "_batch"),
        on=exp.and_(deletes, deleted),
        whens=exp.Whens(expressions=whens),
    )
