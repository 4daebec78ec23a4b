"""Picks the loader for a folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from airflow_provider_mesh.core.loaders.base import Loader
from airflow_provider_mesh.core.loaders.sqlmesh.loader import SqlMeshLoader

if TYPE_CHECKING:
    from airflow_provider_mesh.core.loaders.config.config import Config
    from airflow_provider_mesh.core.loaders.project import Project

LOADERS: tuple[Loader, ...] = (SqlMeshLoader(),)
"""The first that claims a folder reads it."""


def loader_for(root: Path) -> Loader:
    """Returns the loader of the project in this folder."""
    return next(loader for loader in LOADERS if loader.claims(root))


def load_project(config: "Config") -> "Project":
    """Reads the project that the config belongs to."""
    with config.activated():
        return loader_for(config.root).load(config)
