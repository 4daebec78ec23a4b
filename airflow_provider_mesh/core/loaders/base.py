"""What a loader is. A cached parse of a DAG imports this, so it loads no SQL parser."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sqlglot import exp

    from airflow_provider_mesh.core.loaders.config.config import Config
    from airflow_provider_mesh.core.loaders.project import Project


class Inputs(NamedTuple):
    """All that decides a project's shape. While these stay the same, its manifest is taken from the cache."""

    files: list[str]
    """The paths, from the project's folder, whose content counts. They need not exist."""
    listed: list[str]
    """The paths of which only the presence counts."""
    variables: list[str]
    """The environment variables, besides those that the config turns out to read."""


class Loader(ABC):
    """Reads one format of project. A new one is a folder beside `sqlmesh/`, and an entry in `registry.py`."""

    @abstractmethod
    def claims(self, root: Path) -> bool:
        """Tells whether the folder holds a project of this format."""

    @abstractmethod
    def inputs(self, root: Path) -> Inputs:
        """Lists what `load` reads, without reading it."""

    @abstractmethod
    def load(self, config: "Config") -> "Project":
        """Reads the models. A file that does not load is listed in `Project.problems`, and stops no other."""

    @abstractmethod
    def hooks(self, config: "Config", stage: str, environment: str, now: int, views: Iterable[str]) -> "list[exp.Expr]":
        """Renders the statements of `before_all` or `after_all`."""
