"""The format of the state, and the steps from each format to the next."""

from collections.abc import Callable

from sqlglot import exp

from airflow_provider_mesh.core import names, sql
from airflow_provider_mesh.core.errors import MeshError
from airflow_provider_mesh.core.state.store import COLUMNS, SCHEMA, state_table
from airflow_provider_mesh.core.warehouse import Warehouse, WarehouseError

_FORMAT_TABLE = "state_format"


def _create_tables(warehouse: Warehouse) -> None:
    warehouse.create_schema_of(names.join(SCHEMA, _FORMAT_TABLE))
    tables = ("definitions", "files", "versions", "ledgers", "lineups", "environments", "runs", "steps", "notes")
    shapes = {table: dict.fromkeys(COLUMNS, "text") for table in tables} | {_FORMAT_TABLE: {"format": "int"}}
    for table, columns in shapes.items():
        warehouse.execute(sql.create("TABLE", state_table(table), sql.empty_table(columns, warehouse.dialect)))
    for table in tables:
        warehouse.index(state_table(table), COLUMNS[:-1])


MIGRATIONS: list[Callable[[Warehouse], None]] = [_create_tables]
"""The one at position n turns format n into format n + 1. Format 0 is no state at all."""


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
