"""Looks up a target's `conn_id`."""

from airflow.sdk import BaseHook

from airflow_provider_mesh.core.alerts.channels.base import Connection
from airflow_provider_mesh.core.common.secrets import remember


def find_connection(conn_id: str) -> Connection:
    found = BaseHook.get_connection(conn_id)
    remember(found.password)
    return Connection(
        host=found.host or "",
        port=found.port,
        schema=found.schema or "",
        login=found.login or "",
        password=found.password or "",
        extra=found.extra_dejson,
    )
