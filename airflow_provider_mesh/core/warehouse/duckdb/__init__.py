"""DuckDB. Reading its settings does not load it."""

import os
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.secrets import notice
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.warehouse.base import Warehouse
from airflow_provider_mesh.core.warehouse.connection import TUNING, Connection, Locate
from airflow_provider_mesh.core.warehouse.duckdb.extras import read_extras
from airflow_provider_mesh.core.warehouse.duckdb.settings import (
    DUCKLAKE,
    MEMORY,
    MOTHERDUCK,
    Attachment,
    DuckDBSettings,
    catalog_name,
)

DEFAULT_FILE = "warehouse.duckdb"


_UNUSED = ("filesystems", "token")


class DuckDBConnection(DuckDBSettings, Connection):
    """The adapter for DuckDB."""

    dialect = "duckdb"

    @classmethod
    def read(cls, section: Section, locate: Locate) -> Self:
        section.allow_only(*TUNING, "database", "catalogs", "extensions", "connector_config", "secrets", *_UNUSED)
        for name in _UNUSED:
            if section[name].value:
                raise section[name].error("this setting is not supported. Remove it.")
        if section["database"].value and section["catalogs"].value:
            raise section["catalogs"].error("set either database or catalogs, not both.")
        catalogs = {
            name: _attachment(entry, locate, position == 0)
            for position, (name, entry) in enumerate(section["catalogs"].items())
        }
        if not catalogs:
            database = section["database"].read(str, DEFAULT_FILE)
            catalogs = {catalog_name(database): Attachment(_located(database, locate, True))}
        extensions = [_extension(entry) for entry in section["extensions"]]
        for name, attachment in catalogs.items():
            if attachment.path.startswith(MOTHERDUCK):
                _check_motherduck(name, attachment, section["catalogs"][name] if section["catalogs"].value else section)
                # Its settings, such as the token, exist only once it is loaded.
                extensions.append({"name": "motherduck"})
        secrets = section["secrets"]
        is_list = isinstance(secrets.value, list)
        named = (
            [(f"secret_{position}", entry) for position, entry in enumerate(secrets)] if is_list else secrets.items()
        )
        return cls(
            catalog=next(iter(catalogs)),
            catalogs=catalogs,
            extensions=extensions,
            connector_config=section["connector_config"].read(dict[str, Any], {}),
            secrets={name: entry.read(dict[str, Any]) for name, entry in named},
        )

    @classmethod
    def from_airflow(cls, connection: AirflowConnection) -> dict[str, Any]:
        return read_extras(connection, cls.extras_of(connection))

    def open(self, root: Path, *, read_only: bool = False) -> Warehouse:
        from airflow_provider_mesh.core.warehouse.duckdb.warehouse import DuckDB

        return DuckDB(self, root, read_only=read_only)

    @property
    def file(self) -> Path | None:
        return Path(self.main.path) if self.main.is_local_file else None

    @property
    def default_threads(self) -> int:
        return os.cpu_count() or 1 if self.main.is_local_file else 1

    @property
    def has_lock(self) -> bool:
        return bool(self.main.file) or self.main.path.startswith(MEMORY)


IN_MEMORY = DuckDBConnection("memory", {"memory": Attachment(MEMORY)})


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
        return Attachment(_located("ducklake:" + path.removeprefix("ducklake:"), locate, is_main), options)
    if kind == "motherduck":
        return Attachment(MOTHERDUCK + path.removeprefix(MOTHERDUCK), options)
    if kind == "duckdb":
        return Attachment(_located(path, locate, is_main), options)
    return Attachment(_located(path, locate, is_main) if kind == "sqlite" else path, options | {"type": kind})


def _located(path: str, locate: Locate, is_main: bool) -> str:
    file = DUCKLAKE.sub("", path, count=1)
    return path if ":" in file.partition("/")[0] else path.removesuffix(file) + str(locate(file, is_main))


def _check_motherduck(name: str, attachment: Attachment, section: Section) -> None:
    """Raises unless the catalog is named for its database, as MotherDuck takes no alias. Has a token masked."""
    database, _, query = attachment.path.removeprefix(MOTHERDUCK).partition("?")
    for key, value in parse_qsl(query):
        notice(key, value)
    if not database:
        raise section.error("name one MotherDuck database, as in md:shop.")
    if name.lower() != (own := catalog_name(attachment.path)).lower():
        raise section.error(f"MotherDuck takes no alias. Name the catalog {own}, not {name}.")
