"""Tables that last for one batch."""

import uuid
from contextlib import suppress

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.warehouse.base import Warehouse, WarehouseError

SCHEMA = "mesh_scratch"


class Scratch:
    """Makes temporary tables, or where there are none, tables in the schema `mesh_scratch`.

    `owner` is the table that they are for. The caller holds its lock, so any that it has already were left by a kill.
    """

    def __init__(self, warehouse: Warehouse, owner: exp.Table) -> None:
        self._warehouse, self._owner = warehouse, owner
        self._tables: list[exp.Table] = []
        self._prefix = ""

    def of(self, rows: exp.Expr) -> exp.Table:
        """Returns a new table of these rows."""
        self._warehouse.create_table(table := self.new_name(), rows)
        return table

    def new_name(self) -> exp.Table:
        """Returns a name for a table that the caller creates."""
        if self._warehouse.has_temporary_tables:
            self._tables.append(exp.table_(f"_mesh_batch_{len(self._tables)}", quoted=True))
            return self._tables[-1].copy()
        if not self._prefix:
            ours = f"{SCHEMA}.t{digest(self._warehouse.text(self._owner))[:12]}"
            self._warehouse.create_schema_of(ours)
            self._tables += [names.table(key) for key in self._warehouse.relations(ours) if key.startswith(ours)]
            self._prefix = f"{ours}_{uuid.uuid4().hex[:12]}"
        self._tables.append(names.table(f"{self._prefix}_{len(self._tables)}"))
        return self._tables[-1].copy()

    def close(self) -> None:
        """Drops them all. One that cannot be dropped goes with its connection, or with the owner's next batch."""
        while self._tables:
            with suppress(WarehouseError):
                self._warehouse.send(self._warehouse.text(sql.drop("TABLE", self._tables.pop())))
