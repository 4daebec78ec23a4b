"""Looks up a `conn_id`."""

from typing import Any

from airflow.sdk import BaseHook
from msgspec.structs import replace

from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.secrets import remember


def find_connection(conn_id: str) -> AirflowConnection:
    """Returns an Airflow connection as plain data, and has its password masked from then on."""
    found = BaseHook.get_connection(conn_id)
    remember(found.password)
    return AirflowConnection(
        type=found.conn_type or "",
        host=found.host or "",
        port=found.port,
        schema=found.schema or "",
        login=found.login or "",
        password=found.password or "",
        extra=found.extra_dejson,
    )


def with_iam_token(conn_id: str, connection: AirflowConnection) -> AirflowConnection:
    """Returns a Postgres connection that sets `iam` with the login that Apache's Postgres provider gets for it."""
    if connection.type != "postgres" or str(connection.extra.get("iam")).lower() not in ("true", "1"):
        return connection
    found: Any = BaseHook.get_connection(conn_id)
    try:
        login, token, port = found.get_hook().get_iam_token(found)
    except Exception as error:
        raise MeshError(f"it sets iam, and apache-airflow-providers-postgres gave no token: {error}") from None
    remember(token)
    return replace(connection, login=login, password=token, port=port)
