"""An Airflow connection as plain data, for the code that may not import Airflow."""

from typing import Any

from msgspec import Struct


class AirflowConnection(Struct, frozen=True, kw_only=True):
    """The fields of the Airflow connection behind a `conn_id`."""

    type: str = ""
    host: str = ""
    port: int | None = None
    schema: str = ""
    login: str = ""
    password: str = ""
    extra: dict[str, Any] = {}
