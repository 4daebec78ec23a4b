"""Trino 434 or later, on an Iceberg catalog. Reading its settings needs no driver."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.errors import did_you_mean
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.connection import TUNING, Connection, Locate
from airflow_provider_mesh.core.warehouse.trino.client import Client
from airflow_provider_mesh.core.warehouse.trino.warehouse import Trino

_PASSED_ON = ("host", "port", "user", "http_scheme", "verify", "roles", "http_headers", "session_properties")
_CREDENTIALS = {
    "no-auth": (),
    "basic": ("user", "password"),
    "ldap": ("user", "password"),
    "jwt": ("jwt_token",),
    "certificate": ("client_certificate", "client_private_key"),
}


@dataclass(frozen=True)
class TrinoConnection(Connection):
    """The adapter for Trino."""

    catalog: str
    method: str
    credentials: tuple[str, ...] = field(repr=False)
    parameters: dict[str, Any] = field(repr=False)
    dialect = "trino"

    @classmethod
    def read(cls, section: Section, locate: Locate) -> Self:
        section.allow_only(*TUNING, *_PASSED_ON, "catalog", "method", *sum(_CREDENTIALS.values(), ()))
        method = section["method"].read(str, "basic" if section["password"].value else "no-auth").lower()
        if method not in _CREDENTIALS:
            raise section["method"].error(f"'{method}' is not supported. {did_you_mean(method, _CREDENTIALS)}")
        for name in ("host", "user", "catalog", *_CREDENTIALS[method]):
            if not section[name].value:
                raise section.error(f"this Trino connection needs a {name}.")
        for name in ("password", "jwt_token"):
            secrets.remember(str(section[name].value or ""))
        parameters = {name: section[name].value for name in _PASSED_ON if section[name].value is not None}
        scheme = parameters.setdefault("http_scheme", "http" if method == "no-auth" else "https")
        parameters.setdefault("port", 8080 if scheme == "http" else 443)
        credentials = tuple(str(section[name].value) for name in _CREDENTIALS[method])
        # A run changes to the project's folder.
        if method == "certificate":
            credentials = tuple(str(Path(path).absolute()) for path in credentials)
        if isinstance(parameters.get("verify"), str) and Path(parameters["verify"]).exists():
            parameters["verify"] = str(Path(parameters["verify"]).absolute())
        return cls(section["catalog"].read(str).lower(), method, credentials, parameters)

    @classmethod
    def from_airflow(cls, connection: AirflowConnection) -> dict[str, Any]:
        """Reads the extras as Apache's Trino provider spells them. Models name their own schemas."""
        spellings = {"protocol": "http_scheme", "auth": "method", "jwt__token": "jwt_token"}
        given = super().from_airflow(connection)
        return {spellings.get(name, name): value for name, value in given.items() if name != "database"}

    @property
    def has_lock(self) -> bool:
        return False

    def open(self, root: Path, *, read_only: bool = False) -> Warehouse:
        return Trino(lambda: Client(self.catalog, self.method, self.credentials, self.parameters))
