"""Postgres 15 or later. Reading its settings needs no driver."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.connection import TUNING, Connection, Locate

_PASSED_ON = (
    *("host", "port", "user", "password", "connect_timeout", "keepalives_idle", "application_name"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "options"),
)


@dataclass(frozen=True)
class PostgresConnection(Connection):
    """The adapter for Postgres."""

    catalog: str
    role: str
    parameters: dict[str, Any] = field(repr=False)
    dialect = "postgres"

    @classmethod
    def read(cls, section: Section, locate: Locate) -> Self:
        section.allow_only(*TUNING, *_PASSED_ON, "database", "role")
        if not section["database"].value:
            raise section.error("a Postgres connection needs a database.")
        parameters = {name: str(section[name].value) for name in _PASSED_ON if section[name].value is not None}
        for name in parameters.keys() & {"sslrootcert", "sslcert", "sslkey"}:
            # A run changes to the project's folder.
            parameters[name] = str(path.absolute()) if (path := Path(parameters[name])).exists() else parameters[name]
        secrets.remember(parameters.get("password"))
        return cls(str(section["database"].value), section["role"].read(str, ""), parameters)

    def open(self, root: Path, *, read_only: bool = False) -> Warehouse:
        try:
            from airflow_provider_mesh.core.warehouse.postgres.warehouse import Postgres
        except ImportError:
            raise MeshError("Postgres needs its driver. Install the extra: airflow-provider-mesh[postgres]") from None
        return Postgres(self.catalog, self.role, self.parameters)
