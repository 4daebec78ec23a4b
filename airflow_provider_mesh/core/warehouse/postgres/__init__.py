"""Postgres 15 or later. Reading its settings needs no driver."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.connection import TUNING, Connection, Locate, decoded

_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir", "passfile")
_SECRETS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_PASSED_ON = (
    *_FILES,
    *_SECRETS,
    *("host", "hostaddr", "port", "user", "service", "options", "client_encoding", "connect_timeout"),
    *("application_name", "fallback_application_name", "target_session_attrs", "load_balance_hosts"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("sslmode", "sslnegotiation", "sslcompression", "sslcertmode", "sslsni", "channel_binding", "require_auth"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "min_protocol_version", "max_protocol_version"),
    *("requirepeer", "gssencmode", "gsslib", "gssdelegation", "krbsrvname"),
    *("oauth_issuer", "oauth_client_id", "oauth_scope"),
)
"""The parameters of libpq."""


@dataclass(frozen=True)
class PostgresConnection(Connection):
    """The adapter for Postgres."""

    catalog: str
    role: str
    parameters: dict[str, Any] = field(repr=False)
    dialect = "postgres"
    ignored_extras = (
        *("cursor", "prepare_threshold", "autocommit", "enable_log_db_messages"),
        # The hook turns these into a password.
        *("iam", "aws_conn_id", "azure_conn_id", "cluster-identifier", "workgroup-name"),
    )

    @classmethod
    def read(cls, section: Section, locate: Locate) -> Self:
        section.allow_only(*TUNING, *_PASSED_ON, "database", "role")
        if not section["database"].value:
            raise section.error("a Postgres connection needs a database.")
        parameters = {name: _as_text(section[name].value) for name in _PASSED_ON if section[name].value is not None}
        for name in parameters.keys() & _FILES:
            # A run changes to the project's folder.
            parameters[name] = str(path.absolute()) if (path := Path(parameters[name])).exists() else parameters[name]
        for name in _SECRETS:
            secrets.remember(parameters.get(name))
        return cls(str(section["database"].value), section["role"].read(str, ""), parameters)

    @classmethod
    def from_airflow(cls, connection: AirflowConnection) -> dict[str, Any]:
        """Reads the extras as Apache's Postgres provider does, which hands them to libpq."""
        given = super().from_airflow(connection)
        for name in ("redshift", "redshift-serverless"):
            if decoded(given.pop(name, False)):
                raise MeshError(f"it sets {name}, and Redshift is not a supported warehouse. Use Postgres 15 or later.")
        return {"database" if name == "dbname" else name: value for name, value in given.items()}

    def open(self, root: Path, *, read_only: bool = False) -> Warehouse:
        try:
            from airflow_provider_mesh.core.warehouse.postgres.warehouse import Postgres
        except ImportError:
            raise MeshError("Postgres needs its driver. Install the extra: airflow-provider-mesh[postgres]") from None
        return Postgres(self.catalog, self.role, self.parameters)


def _as_text(value: Any) -> str:
    """Writes a value as libpq reads it, to which a flag is 1 or 0."""
    return str(int(value) if isinstance(value, bool) else value)
