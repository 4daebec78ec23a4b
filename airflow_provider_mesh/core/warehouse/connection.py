"""A gateway's `connection`, and the registry of adapters."""

import json
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.plugins import entry_points
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.base import Warehouse

TUNING = ("type", "concurrent_tasks", "register_comments", "pre_ping", "pretty_sql")
"""SQLMesh's settings for every type of connection. None of them changes a result."""
_OF_SQL_HOOKS = (
    *("placeholder", "dialect", "insert_statement_format", "replace_statement_format", "escape_word_format"),
    *("escape_column_names", "sqlalchemy_scheme", "sqlalchemy_query"),
)
"""The extras that say how Apache's hooks write their own SQL and URLs."""
Locate = Callable[[str, bool], Path]
"""The place of a file, from its path in the config and whether it is the warehouse itself."""

ADAPTERS = {
    name: f"{__package__}.{name}:{connection}"
    for name, connection in {
        "duckdb": "DuckDBConnection",
        "postgres": "PostgresConnection",
        "trino": "TrinoConnection",
    }.items()
}
"""The built-in adapters, by `type`. Others are found under the entry point group below."""
_ENTRY_POINTS = "airflow_provider_mesh.warehouses"


class Connection(ABC):
    """An adapter's settings, checked. Reading them needs no driver, and opens nothing."""

    dialect: ClassVar[str]
    ignored_extras: ClassVar[tuple[str, ...]] = ()
    """The extras of an Airflow connection that have no meaning here."""
    catalog: str
    """The catalog that a name without one refers to."""

    @classmethod
    @abstractmethod
    def read(cls, section: Section, locate: Locate) -> Self:
        """Reads the settings from a gateway's `connection`."""

    @abstractmethod
    def open(self, root: Path, *, read_only: bool = False) -> Warehouse:
        """Connects, for the project in the folder `root`."""

    @classmethod
    def from_airflow(cls, connection: AirflowConnection) -> dict[str, Any]:
        """Returns the settings, as `read` takes them, that an Airflow connection stands for."""
        given = {
            "host": connection.host,
            "port": connection.port,
            "user": connection.login,
            "password": connection.password,
            "database": connection.schema,
        }
        return {name: value for name, value in given.items() if value} | cls.extras_of(connection)

    @classmethod
    def extras_of(cls, connection: AirflowConnection) -> dict[str, Any]:
        """Returns the extras of an Airflow connection that are filled in and may have a meaning here."""
        ignored = (*_OF_SQL_HOOKS, *cls.ignored_extras)
        return {
            name: value for name, value in connection.extra.items() if name not in ignored and value not in (None, "")
        }

    @property
    def file(self) -> Path | None:
        """Where the warehouse is, if it is a file on this machine."""
        return None

    @property
    def default_threads(self) -> int:
        """How many models are built at once, unless `concurrent_tasks` is set."""
        return 8

    @property
    def has_lock(self) -> bool:
        """Tells whether it can keep two runs apart. If not, the gateway needs a `state_connection`."""
        return True


def decoded(value: Any) -> Any:
    """Returns the flag, list or mapping that a text spells, as Airflow's URIs and forms give every extra as text.

    >>> decoded("False"), decoded('["etl"]'), decoded("007")
    (False, ['etl'], '007')
    """
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(value)
    return value


def adapter_for(kind: str) -> type[Connection]:
    """Returns the class that reads connections of this `type`."""
    known = ADAPTERS if kind in ADAPTERS else ADAPTERS | entry_points(_ENTRY_POINTS)
    if kind not in known:
        raise MeshError(f"'{kind}' is not a supported warehouse. {did_you_mean(kind, known)}")
    adapter: type[Connection] = pkgutil.resolve_name(known[kind])
    return adapter


def read_connection(section: Section, locate: Locate) -> Connection:
    """Reads a gateway's `connection`, of any type."""
    kind = section["type"].read(str, "duckdb").lower()
    try:
        adapter = adapter_for(kind)
    except MeshError as error:
        raise section["type"].error(error.message) from None
    return adapter.read(section, locate)
