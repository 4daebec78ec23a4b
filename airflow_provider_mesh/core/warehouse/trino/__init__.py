"""Trino 434 or later, on an Iceberg catalog. Reading its settings needs no driver."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.errors import did_you_mean
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.connection import TUNING, Connection, Locate, decoded
from airflow_provider_mesh.core.warehouse.trino.client import Client
from airflow_provider_mesh.core.warehouse.trino.extras import read_extras
from airflow_provider_mesh.core.warehouse.trino.locations import read_locations
from airflow_provider_mesh.core.warehouse.trino.warehouse import Trino

_PASSED_ON = ("host", "port", "user", "http_scheme", "source", "roles", "http_headers", "session_properties")
_OTHERS = (
    *("catalog", "method", "verify", "client_tags", "extra_credential", "impersonation_user", "allow_insecure_auth"),
    "schema_location_mapping",
)
_CREDENTIALS = {
    "no-auth": (),
    "basic": ("user", "password"),
    "ldap": ("user", "password"),
    "jwt": ("jwt_token",),
    "jwt-file": ("jwt_file",),
    "certificate": ("client_certificate", "client_private_key"),
}


@dataclass(frozen=True)
class TrinoConnection(Connection):
    """The adapter for Trino."""

    catalog: str
    method: str
    credentials: tuple[str, ...] = field(repr=False)
    parameters: dict[str, Any] = field(repr=False)
    locations: dict[str, str] = field(default_factory=dict)
    dialect = "trino"
    # Iceberg commits each statement by itself.
    ignored_extras = ("isolation_level",)

    @classmethod
    def read(cls, section: Section, locate: Locate) -> Self:
        section.allow_only(*TUNING, *_PASSED_ON, *_OTHERS, *sum(_CREDENTIALS.values(), ()))
        method = _method(section)
        # A token or a certificate says who the user is.
        for name in ("host", "catalog", *(_CREDENTIALS[method] or ("user",))):
            if not section[name].value:
                raise section.error(f"this Trino connection needs a {name}.")
        for name in ("password", "jwt_token"):
            secrets.remember(str(section[name].value or ""))
        credentials = tuple(str(section[name].value) for name in _CREDENTIALS[method])
        if method in ("basic", "ldap") and max("".join(credentials)) > "\xff":
            raise section.error("Trino's driver sends a user and a password only in Latin-1. Choose other characters.")
        # A run changes to the project's folder.
        if method in ("certificate", "jwt-file"):
            credentials = tuple(str(Path(path).absolute()) for path in credentials)
        catalog, locations = section["catalog"].read(str).lower(), read_locations(section["schema_location_mapping"])
        return cls(catalog, method, credentials, _parameters(section, method), locations)

    @classmethod
    def from_airflow(cls, connection: AirflowConnection) -> dict[str, Any]:
        return read_extras(super().from_airflow(connection))

    @property
    def has_lock(self) -> bool:
        return False

    def open(self, root: Path, *, read_only: bool = False) -> Warehouse:
        return Trino(lambda: Client(self.catalog, self.method, self.credentials, self.parameters), self.locations)


def _method(section: Section) -> str:
    method = section["method"].read(str, "basic" if section["password"].value else "no-auth").lower()
    if method not in (supported := _CREDENTIALS.keys() - {"jwt-file"}):
        raise section["method"].error(f"'{method}' is not supported. {did_you_mean(method, supported)}")
    if method != "jwt" or not section["jwt_file"].value:
        return method
    if section["jwt_token"].value:
        raise section.error("this Trino connection has both a token and a file for one. Keep one.")
    return "jwt-file"


def _parameters(section: Section, method: str) -> dict[str, Any]:
    """Returns the arguments of the driver's `connect`."""
    parameters = {name: section[name].value for name in _PASSED_ON if section[name].value is not None}
    scheme = parameters.setdefault("http_scheme", "http" if method == "no-auth" else "https")
    parameters.setdefault("port", 8080 if scheme == "http" else 443)
    if (verify := decoded(section["verify"].value)) is not None:
        is_file = isinstance(verify, str) and Path(verify).exists()
        parameters["verify"] = str(Path(verify).absolute()) if is_file else verify
    pairs = section["extra_credential"].read(list[tuple[str, str]], [])
    for _, value in pairs:
        secrets.remember(value)
    # Only if they are set, as older drivers lack some.
    optional = {
        "user": section["impersonation_user"].read(str, ""),
        "client_tags": section["client_tags"].read(list[str], []),
        "allow_insecure_auth": section["allow_insecure_auth"].read(bool, False),
        "extra_credential": pairs,
    }
    return parameters | {name: value for name, value in optional.items() if value}
