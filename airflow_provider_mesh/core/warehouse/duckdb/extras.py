"""Reads an Airflow connection as Apache's DuckDB provider spells it."""

from typing import Any

from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.common.secrets import remember
from airflow_provider_mesh.core.warehouse.connection import decoded
from airflow_provider_mesh.core.warehouse.duckdb.settings import MOTHERDUCK, catalog_name

_DUCKDB_SETTINGS = {
    **{name: name for name in ("memory_limit", "threads", "temp_directory")},
    **{name: name for name in ("extension_directory", "allow_community_extensions")},
    "autoinstall_extensions": "autoinstall_known_extensions",
    "autoload_extensions": "autoload_known_extensions",
}
_MAPPINGS = ("settings", "connector_config")
_PASSED_ON = ("extensions", "secrets", "concurrent_tasks", "state_conn_id")
_KNOWN = (*_DUCKDB_SETTINGS, *_MAPPINGS, *_PASSED_ON, "database", "motherduck_token", "read_only")


def read_extras(connection: AirflowConnection, extras: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings of a gateway's `connection` that an Airflow connection with these extras stands for."""
    extras = {name: decoded(value) for name, value in extras.items()}
    for name in sorted(extras.keys() - _KNOWN):
        # Apache's hook passes over these too, so a connection that it shares may have any.
        log.warning("The DuckDB connection's extra '%s' has no effect. %s", name, did_you_mean(name, _KNOWN))
    config = {setting: extras[name] for name, setting in _DUCKDB_SETTINGS.items() if name in extras}
    for name in _MAPPINGS:
        if not isinstance(extras.get(name, {}), dict):
            raise MeshError(f'its {name} must be a mapping, such as {{"preserve_insertion_order": false}}.')
        config |= extras.get(name, {})
    remember(token := extras.get("motherduck_token") or connection.password)
    database = extras.get("database") or connection.host or (token and MOTHERDUCK + connection.schema)
    if not database:
        raise MeshError("it names no file. Put the warehouse's path in its host.")
    if token and database.startswith(MOTHERDUCK):
        config["motherduck_token"] = token
    attachment = {"path": database, "read_only": extras.get("read_only")}
    own = {"catalogs": {catalog_name(database): attachment}, "connector_config": config}
    return own | {name: extras[name] for name in _PASSED_ON if name in extras}
