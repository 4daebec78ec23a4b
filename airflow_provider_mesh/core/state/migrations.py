"""The format of the state, and the steps from each format to the next."""

from collections.abc import Callable

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state import format_1
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.store import COLUMNS, SCHEMA, state_table
from airflow_provider_mesh.core.warehouse import Warehouse, WarehouseError

_FORMAT_TABLE = "state_format"


def _create_tables(warehouse: Warehouse) -> None:
    warehouse.create_schema_of(names.join(SCHEMA, _FORMAT_TABLE))
    warehouse.execute(
        sql.create("TABLE", state_table(_FORMAT_TABLE), sql.empty_table({"format": "int"}, warehouse.dialect))
    )
    for table in ("definitions", "files", "versions", "ledgers", "lineups", "environments", "runs", "steps", "notes"):
        _create_table(warehouse, table)


def _create_table(warehouse: Warehouse, table: str) -> None:
    columns = sql.empty_table(dict.fromkeys(COLUMNS, "text"), warehouse.dialect)
    warehouse.execute(sql.create("TABLE", state_table(table), columns))
    warehouse.index(state_table(table), COLUMNS[:-1])


def _track_readers(warehouse: Warehouse) -> None:
    _create_table(warehouse, "readers")
    for (project,) in warehouse.fetch(sql.select([sql.column("project")], state_table("versions")).distinct()):
        state = State(warehouse, project)
        with state.reserved():
            format_1.upgrade(state)
            state.flush()


MIGRATIONS: list[Callable[[Warehouse], None]] = [_create_tables, _track_readers]
"""The one at position n turns format n into format n + 1. Format 0 is no state at all."""


def read_unmigrated(warehouse: Warehouse, project: str, found: int) -> State:
    """State of an older format as it would be after its migration, for a command that may not write."""
    if (found, len(MIGRATIONS)) != (1, 2):
        raise MeshError("the state has an older format, and this command may not write. Run: mesh migrate")
    state = State(warehouse, project)
    state.readers.exists = False
    format_1.upgrade(state)
    return state


def stored_format(warehouse: Warehouse) -> int:
    try:
        [(found,)] = warehouse.fetch(sql.select([exp.Max(this=sql.column("format"))], state_table(_FORMAT_TABLE)))
    except WarehouseError:
        if warehouse.relation_kind(names.join(SCHEMA, _FORMAT_TABLE)):
            raise
        return 0
    if found > len(MIGRATIONS):
        raise MeshError(
            f"the state in {warehouse.address} has format {found}, and this release reads up to {len(MIGRATIONS)}. "
            "Nothing was changed. Upgrade airflow-provider-mesh."
        )
    return int(found)


def migrate(warehouse: Warehouse) -> None:
    with warehouse.lock(_FORMAT_TABLE):
        for number in range(stored_format(warehouse), len(MIGRATIONS)):
            with warehouse.transaction():
                MIGRATIONS[number](warehouse)
                warehouse.execute(sql.insert(state_table(_FORMAT_TABLE), ["format"], exp.values([(number + 1,)])))
