"""The settings of a DuckDB connection."""

from dataclasses import dataclass, field
from typing import Any

MEMORY = ":memory:"


@dataclass(frozen=True)
class Attachment:
    """One database to attach."""

    path: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_local_file(self) -> bool:
        """Tells whether it is a DuckDB file on this machine."""
        return self.path.startswith("/") and "type" not in self.options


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
