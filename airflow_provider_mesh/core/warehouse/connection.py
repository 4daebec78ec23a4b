"""A gateway's `connection`, checked. Reading one opens nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from airflow_provider_mesh.core.common.errors import did_you_mean
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.base import Warehouse

MEMORY = ":memory:"
DEFAULT_FILE = "warehouse.duckdb"
TUNING = ("type", "concurrent_tasks", "register_comments", "pre_ping", "pretty_sql")
"""SQLMesh's settings for every type of connection. None of them changes a result."""
_UNUSED = ("filesystems", "token")

Locate = Callable[[str, bool], Path]
"""The place of a file, from its path in the config and whether it is the warehouse itself."""


class Connection(Protocol):
    @classmethod
    def read(cls, section: Section, locate: Locate) -> "Connection":
        """Checks the settings, and opens nothing."""

    @property
    def dialect(self) -> str: ...

    @property
    def catalog(self) -> str:
        """The one that names mean when they have none."""

    @property
    def file(self) -> Path | None:
        """Where the warehouse is, if it is a file on this machine."""

    @property
    def keeps_state(self) -> bool:
        """Otherwise the gateway's `state_connection` does."""

    def open(self, root: Path, *, read_only: bool = False) -> Warehouse: ...


@dataclass(frozen=True)
class Attachment:
    path: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_local_file(self) -> bool:
        return self.path.startswith("/") and "type" not in self.options


@dataclass(frozen=True)
class DuckDBConnection:
    catalogs: dict[str, Attachment]
    """The first is the default one, and holds the state."""
    extensions: list[dict[str, Any]] = field(default_factory=list)
    connector_config: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, dict[str, Any]] = field(default_factory=dict)
    dialect = "duckdb"
    keeps_state = True

    @classmethod
    def read(cls, section: Section, locate: Locate) -> "DuckDBConnection":
        section.allow_only(*TUNING, "database", "catalogs", "extensions", "connector_config", "secrets", *_UNUSED)
        for name in _UNUSED:
            if section[name].value:
                raise section[name].error("this setting is not supported. Remove it.")
        if section["database"].value and section["catalogs"].value:
            raise section["catalogs"].error("set either database or catalogs, not both.")
        catalogs = {name: _attachment(one, locate, n == 0) for n, (name, one) in enumerate(section["catalogs"].items())}
        if not catalogs:
            database = section["database"].read(str, DEFAULT_FILE)
            name = "memory" if database == MEMORY else Path(database.removeprefix("md:")).name.split(".")[0]
            catalogs = {name or "warehouse": Attachment(_located(database, locate, True))}
        secrets = section["secrets"]
        is_list = isinstance(secrets.value, list)
        named = [(f"secret_{n}", one) for n, one in enumerate(secrets)] if is_list else secrets.items()
        return cls(
            catalogs=catalogs,
            extensions=[_extension(one) for one in section["extensions"]],
            connector_config=section["connector_config"].read(dict[str, Any], {}),
            secrets={name: one.read(dict[str, Any]) for name, one in named},
        )

    @property
    def catalog(self) -> str:
        return next(iter(self.catalogs))

    @property
    def main(self) -> Attachment:
        return self.catalogs[self.catalog]

    @property
    def file(self) -> Path | None:
        return Path(self.main.path) if self.main.is_local_file else None

    def open(self, root: Path, *, read_only: bool = False) -> Warehouse:
        from airflow_provider_mesh.core.warehouse.duckdb import DuckDB

        return DuckDB(self, root, read_only=read_only)


IN_MEMORY = DuckDBConnection({"memory": Attachment(MEMORY)})


def read_connection(section: Section, locate: Locate) -> Connection:
    """Any type but DuckDB is a class with `read`, registered under the entry point group below."""
    kind = section["type"].read(str, "duckdb").lower()
    if kind == "duckdb":
        return DuckDBConnection.read(section, locate)
    from importlib.metadata import entry_points

    known = entry_points(group="airflow_provider_mesh.warehouses")
    if kind not in known.names:
        raise section["type"].error(
            f"'{kind}' is not a supported warehouse. {did_you_mean(kind, ['duckdb', *known.names])}"
        )
    connection: Connection = known[kind].load().read(section, locate)
    return connection


def _extension(section: Section) -> dict[str, Any]:
    if isinstance(section.value, str):
        return {"name": section.value}
    return section.read(dict[str, Any]) | {"name": section["name"].read(str)}


def _attachment(section: Section, locate: Locate, is_main: bool) -> Attachment:
    if isinstance(section.value, str):
        return Attachment(_located(section.value, locate, is_main))
    options = {name: value for name, value in section.read(dict[str, Any]).items() if value not in (None, False)}
    options.pop("path", None)
    kind, path = options.pop("type", "duckdb"), section["path"].read(str)
    if kind == "ducklake":
        return Attachment("ducklake:" + _located(path.removeprefix("ducklake:"), locate, is_main), options)
    if kind in ("duckdb", "motherduck"):
        return Attachment(_located(path, locate, is_main), options)
    return Attachment(_located(path, locate, is_main) if kind == "sqlite" else path, options | {"type": kind})


def _located(path: str, locate: Locate, is_main: bool) -> str:
    return path if ":" in path.partition("/")[0] else str(locate(path, is_main))
