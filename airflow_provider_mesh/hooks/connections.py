"""Looks up a `conn_id`."""

from airflow.sdk import BaseHook

from airflow_provider_mesh.core.common.connections import AirflowConnection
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
