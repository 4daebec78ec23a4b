"""The format of the state, and the steps from each format to the next."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state import format_1
from airflow_provider_mesh.core.state.records import TABLES
from airflow_provider_mesh.core.state.store import Store
from airflow_provider_mesh.core.state.tables import SCHEMA, columns_of, state_table
from airflow_provider_mesh.core.warehouse.base import Warehouse, WarehouseError

_FORMAT_TABLE = "state_format"
_SINCE_FORMAT_2 = ("readers", "batches", "last_builds")


class Migration(NamedTuple):
    """One step from a format to the next. Where DDL commits by itself, `add_tables` may run again after a kill."""

    add_tables: Callable[[Warehouse], None]
    move_records: Callable[[Warehouse], None] = lambda _: None
    drop_tables: tuple[str, ...] = ()


def _create_tables(tables: Iterable[str], warehouse: Warehouse) -> None:
    warehouse.create_schema_of(beside := names.join(SCHEMA, _FORMAT_TABLE))
    existing = warehouse.relations(beside)
    for table in tables:
        columns = {"format": "int"} if table == _FORMAT_TABLE else columns_of(table)
        if names.join(SCHEMA, table) not in existing:
            warehouse.execute(sql.create("TABLE", state_table(table), sql.empty_table(columns, "duckdb")))
            warehouse.index(state_table(table), [*columns][:3])


def _upgrade_format_1(warehouse: Warehouse) -> None:
    for (project,) in warehouse.fetch(sql.select([sql.column("project")], state_table("versions")).distinct()):
        store = Store(warehouse, project)
        with store.locked():
            store.write(format_1.upgrade(store))


MIGRATIONS = [
    Migration(partial(_create_tables, [_FORMAT_TABLE, *(TABLES.keys() - _SINCE_FORMAT_2), "steps"])),
    Migration(partial(_create_tables, _SINCE_FORMAT_2), _upgrade_format_1, drop_tables=("steps",)),
]
"""The one at position n turns format n into format n + 1. Format 0 is no state at all."""


def stored_format(warehouse: Warehouse) -> int:
    """Returns the format of the warehouse's state. Raises if it is newer than this release."""
    try:
        [(found,)] = warehouse.fetch(sql.select([exp.Max(this=sql.column("format"))], state_table(_FORMAT_TABLE)))
    except WarehouseError:
        if warehouse.has_table(state_table(_FORMAT_TABLE)):
            raise
        return 0
    if (found or 0) > len(MIGRATIONS):
        raise MeshError(
            f"the state in {warehouse.address} has format {found}, and this release reads up to {len(MIGRATIONS)}. "
            "Nothing was changed. Upgrade airflow-provider-mesh."
        )
    return int(found or 0)


def migrate(warehouse: Warehouse) -> None:
    """Brings the state to this release's format. Each step commits with its number, or not at all."""
    with nullcontext() if warehouse.is_embedded else warehouse.lock(_FORMAT_TABLE):
        for number in range(stored_format(warehouse), len(MIGRATIONS)):
            step = MIGRATIONS[number]
            with warehouse.transaction(with_ddl=True):
                step.add_tables(warehouse)
                warehouse.begin()
                step.move_records(warehouse)
                warehouse.execute(sql.insert(state_table(_FORMAT_TABLE), ["format"], exp.values([(number + 1,)])))
            for table in step.drop_tables:
                warehouse.execute(sql.drop("TABLE", state_table(table)))


def open_store(warehouse: Warehouse, project: str, found: int, *, read_only: bool) -> Store:
    """Opens state of the format `found`. One that is older is read as it would be after its migration."""
    if not found:
        return Store(warehouse, project, absent=TABLES)
    if (found, len(MIGRATIONS)) == (1, 2):
        store = Store(warehouse, project, absent=_SINCE_FORMAT_2)
        store.assume(format_1.upgrade(store))
        return store
    if found < len(MIGRATIONS):
        raise MeshError("the state has an older format, and this command may not write. Run: mesh migrate")
    store = Store(warehouse, project)
    if (parked := store.parked_changes()) and read_only:
        store.assume(parked)
    elif parked:
        with store.update() as state:
            state.merge(parked)
    return store
