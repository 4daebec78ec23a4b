"""The settings of a DuckDB connection."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.common.secrets import mask

MEMORY, MOTHERDUCK = ":memory:", "md:"
DUCKLAKE = re.compile(r"(ducklake:(sqlite:|duckdb:)?)?")
"""What comes before the path of a file that holds a DuckLake's catalog."""
_OF_EXTENSIONS = re.compile(r"extension|^http_proxy|^home_directory$|^custom_user_agent$", re.IGNORECASE)


@dataclass(frozen=True)
class Attachment:
    """One database to attach."""

    path: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_local_file(self) -> bool:
        """Tells whether it is a DuckDB file on this machine."""
        return self.path.startswith("/") and "type" not in self.options

    @property
    def file(self) -> Path | None:
        """The file on this machine that holds its catalog, in any format, if there is one."""
        path = DUCKLAKE.sub("", self.path, count=1)
        return Path(path) if path.startswith("/") else None

    @property
    def address(self) -> str:
        """Its path, fit for a log: a query string may hold a token."""
        return self.path if self.file else mask(self.path.partition("?")[0])


@dataclass(frozen=True)
class DuckDBSettings:
    """A DuckDB connection's settings, checked."""

    catalog: str
    """The default catalog, which holds the state."""
    catalogs: dict[str, Attachment]
    extensions: list[dict[str, Any]] = field(default_factory=list)
    connector_config: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def main(self) -> Attachment:
        """The database of the default catalog."""
        return self.catalogs[self.catalog]

    @property
    def extension_config(self) -> dict[str, Any]:
        """The part of `connector_config` that says which extensions may load, and from where."""
        return {name: value for name, value in self.connector_config.items() if _OF_EXTENSIONS.search(name)}


def catalog_name(database: str) -> str:
    """Returns the name of the catalog that a database's path stands for.

    >>> catalog_name("data/shop.duckdb"), catalog_name("md:shop?attach_mode=single")
    ('shop', 'shop')
    """
    if database.startswith(MOTHERDUCK):
        database = database.removeprefix(MOTHERDUCK).partition("?")[0].removeprefix("_share/").partition("/")[0]
    return "memory" if database == MEMORY else Path(database).name.split(".")[0] or "warehouse"
