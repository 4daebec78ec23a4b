"""Write, audit, publish: keeps a batch's rows out of sight until they commit with their record."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from msgspec import structs
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.execution.session import Session
from airflow_provider_mesh.core.sql import names, references
from airflow_provider_mesh.core.state.model_graph import ModelGraph
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.warehouse.schema_diff import SchemaDiff
from airflow_provider_mesh.core.warehouse.scratch import Scratch
from airflow_provider_mesh.core.warehouse.writes import (
    TARGET,
    Append,
    Layout,
    Merge,
    ReplacePartitions,
    ReplaceTable,
    ReplaceWhere,
    Write,
)


class Batch:
    """Changes to one model's table. This class makes them at once; the two below can take them back."""

    def __init__(self, session: Session, graph: ModelGraph, name: str) -> None:
        self._session, self._graph, self._warehouse = session, graph, session.warehouse
        self.model, self.table = graph.model(name), graph.table(name)
        self.scratch = Scratch(session.warehouse, self.table)
        self._layout = Layout([sql.parse(text, self.model.dialect) for text in self.model.partitioned_by])

    def start_span(self) -> None:
        """Marks that what follows loads another span, and has to see all that was done so far."""

    def rows(self) -> exp.Expr:
        """Returns the table as it would be after the batch."""
        return self.table.copy()

    def stage(self, rows: exp.Expr) -> exp.Table:
        """Computes a query into a scratch table."""
        return self.scratch.of(rows)

    def create(self, rows: exp.Expr) -> None:
        """Creates the table, which nobody reads yet."""
        self._warehouse.replace_table(self.table, rows, self._layout)

    def clone(self, original: exp.Table) -> None:
        """Creates the table as a copy of another."""
        self._warehouse.clone(self.table, original, self._layout)

    def alter(self, diff: SchemaDiff) -> None:
        """Changes the table's columns."""
        self._warehouse.alter_table(self.table, diff)

    def write(self, write: Write) -> int:
        """Changes the table's rows, and returns the number written."""
        return self._warehouse.apply(self.table, write, self._layout)

    def run(self, statement: exp.Expr) -> None:
        """Runs one of the statements around the model's query."""
        self._warehouse.run_users_statement(statement)

    @contextmanager
    def commit(self) -> Iterator[State]:
        """Publishes the batch, with the records that are put into the state inside this."""
        receipt = None
        if not self._session.commits_with_state(self.model.name):
            if self._warehouse.in_transaction and self.model.kind.stores_rows:
                receipt = names.receipt(self._graph.table_key(self.model.name))
            else:
                self._warehouse.commit()
        with self._session.store.update(receipt) as state:
            yield state

    def restore(self) -> None:
        """Takes back what a try has published and not recorded."""
        if mark := self._graph.table_state(self.model.name).unrecorded:
            log.warning("A try ended before it recorded its batch. What it published is taken back.")
            self._warehouse.restore(self.table, mark, self._layout)
            self._note_checkpoint("")
            self._warehouse.drop_checkpoint(self.table)

    def _note_checkpoint(self, mark: str) -> None:
        with self._session.store.update():
            self._graph.amend(self.model.name, partial(structs.replace, unrecorded=mark))


class TransactionalBatch(Batch):
    """Rows, audits and record share a transaction. Where DDL commits by itself, that begins with the first write."""

    def write(self, write: Write) -> int:
        self._warehouse.begin()
        return super().write(write)


class StagedBatch(Batch):
    """Writes to a working table that holds only the rows which the batch touches, and publishes that in one write.

    If the model's own statements change its table, the working table is a clone.
    """

    def __init__(self, session: Session, graph: ModelGraph, name: str) -> None:
        super().__init__(session, graph, name)
        self._working: exp.Table | None = None
        self._is_clone = False
        self._writes: list[Write] = []
        self._afterwards: list[exp.Expr] = []
        self._put_off: list[exp.Expr] = []
        self._has_rows = False

    def start_span(self) -> None:
        self._catch_up()
        self._has_rows = False

    def rows(self) -> exp.Expr:
        if not self._working or self._is_clone:
            return (self._working or self.table).copy()
        return self._untouched().union(sql.everything(self._working), distinct=False, copy=False)

    def stage(self, rows: exp.Expr) -> exp.Table:
        return super().stage(self._redirected(rows))

    def alter(self, diff: SchemaDiff) -> None:
        if not self._is_clone:
            super().alter(diff)
        if self._working:
            self._warehouse.alter_table(self._working, diff)

    def write(self, write: Write) -> int:
        self._has_rows = True
        if isinstance(write, ReplaceTable):
            rows, self._working, self._is_clone = self._redirected(write.rows), self.scratch.new_name(), True
            return self._warehouse.create_table(self._working, rows)
        if self._writes and (type(write), _keys(write)) != (type(self._writes[0]), _keys(self._writes[0])):
            self._work_on_clone()
        if isinstance(write, Merge | ReplacePartitions):
            write = replace(write, rows=write.rows if isinstance(write.rows, exp.Table) else self.stage(write.rows))
        working = self._working = self._working or self.scratch.of(sql.everything(self.table).limit(0))
        if isinstance(write, Merge) and not self._is_clone:
            touched = self._untouched().where(self._warehouse.has_match(write.rows, write.keys), copy=False)
            self._warehouse.append(working, touched, [*self._warehouse.columns(working)])
        self._writes.append(write)
        # Only now, as a query that reads its own table does not see the rows that it replaces.
        write = replace(write, rows=self._redirected(write.rows))
        if len(self._writes) == 1 and not (self._is_clone or isinstance(write, Merge)):
            return self._warehouse.append(working, write.rows, write.columns)
        return self._warehouse.apply(working, write)

    def run(self, statement: exp.Expr) -> None:
        target = references.written_table(statement)
        if target and self._is_own(target):
            self._catch_up()
            self._work_on_clone()
        elif self.table.name in self._warehouse.text(statement) and not (target or isinstance(statement, exp.Query)):
            # An index, a grant or a property is meant for the table itself.
            self._afterwards.append(statement)
            return
        elif target and self._is_read_by_audit(target):
            self._catch_up()
        elif self._has_rows:
            # It may empty an inbox or move a watermark, which would lose the rows of a batch that is then held.
            self._put_off.append(statement)
            return
        super().run(self._redirected(statement))

    @contextmanager
    def commit(self) -> Iterator[State]:
        warehouse, write = self._warehouse, self._as_one_write()
        statements = [*self._afterwards, *self._put_off]
        has_ddl = self._is_clone or bool(statements)
        needs_checkpoint = has_ddl or bool(write and not self._session.commits_with_state(self.model.name))
        if needs_checkpoint:
            self._note_checkpoint(warehouse.checkpoint(self.table))
        elif write:
            warehouse.begin()
        try:
            with warehouse.transaction(with_ddl=has_ddl) if needs_checkpoint else nullcontext():
                if write:
                    super().write(write)
                for statement in statements:
                    super().run(statement)
        except MeshError:
            with suppress(MeshError):
                self.restore()
            raise
        with self._session.store.update() as state:
            yield state
            self._graph.amend(self.model.name, partial(structs.replace, unrecorded=""))
        if needs_checkpoint:
            warehouse.drop_checkpoint(self.table)

    def _catch_up(self) -> None:
        while self._put_off:
            super().run(self._redirected(self._put_off.pop(0)))

    def _is_read_by_audit(self, table: exp.Table) -> bool:
        key = names.key_of(table, self._warehouse.catalog)
        return any(key in audit.reads for audit in self.model.audits)

    def _as_one_write(self) -> Write | None:
        if not self._working or self._is_clone:
            return ReplaceTable(self._working) if self._working else None
        first, columns = self._writes[0], [*self._warehouse.columns(self._working)]
        if isinstance(first, ReplaceWhere):
            return ReplaceWhere(self._working, columns, self._touched())
        if isinstance(first, Append):
            return Append(self._working, columns)
        return ReplacePartitions(self._working, columns, _keys(first), self._partitions())

    def _touched(self) -> exp.Expr:
        """Builds a condition on `target` for the stored rows that the working table stands in for."""
        if self._writes and isinstance(first := self._writes[0], Merge | ReplacePartitions):
            return self._warehouse.has_match(self._partitions(), first.keys)
        conditions = [write.condition for write in self._writes if isinstance(write, ReplaceWhere)]
        return exp.or_(*conditions) if conditions else exp.false()

    def _untouched(self) -> exp.Select:
        touched = self._touched()
        touched = touched if isinstance(touched, exp.Exists) else exp.func("COALESCE", touched, exp.false())
        return sql.everything(self.table, TARGET).where(exp.not_(touched), copy=False)

    def _partitions(self) -> exp.Expr:
        in_key = {node.name.lower(): node for key in _keys(self._writes[0]) for node in key.find_all(exp.Column)}
        sources = (write.partitions if isinstance(write, ReplacePartitions) else write.rows for write in self._writes)
        parts = [sql.select([node.copy() for node in in_key.values()] or [exp.true()], rows) for rows in sources]
        return exp.union(*parts, distinct=False, copy=False) if len(parts) > 1 else parts[0]

    def _work_on_clone(self) -> None:
        if not self._is_clone:
            self._working, self._is_clone = self.scratch.of(self.rows()), True

    def _redirected(self, tree: exp.Expr) -> exp.Expr:
        if not self._working:
            return tree
        return references.redirect(tree.copy(), lambda table: self.rows() if self._is_own(table) else None)

    def _is_own(self, table: exp.Table) -> bool:
        return (table.db, table.name) == (self.table.db, self.table.name)


@contextmanager
def open_batch(session: Session, graph: ModelGraph, name: str, *, writes: int = 1) -> Iterator[Batch]:
    """Opens the sort of batch that keeps the promises on this warehouse. What is not committed inside is undone.

    `writes` is how many there will be.
    """
    warehouse, model = session.warehouse, graph.model(name)
    has_ddl_after_rows = writes > 1 or model.kind.replaces_table or bool(model.before or model.after)
    is_beyond_dml = has_ddl_after_rows or not session.commits_with_state(name)
    is_staged = model.kind.stores_rows and {"ddl": False, "dml": is_beyond_dml, "none": True}[warehouse.transactions]
    batch = (StagedBatch if is_staged else TransactionalBatch)(session, graph, name)
    batch.restore()
    if model.kind.has_relation and not graph.table_state(name).created:
        warehouse.create_schema_of(graph.table_key(name))
    with closing(batch.scratch):
        try:
            if warehouse.transactions == "ddl" and not is_staged:
                warehouse.begin()
            yield batch
        finally:
            warehouse.rollback()


def _keys(write: Write) -> Sequence[exp.Expr]:
    return write.keys if isinstance(write, Merge | ReplacePartitions) else ()
