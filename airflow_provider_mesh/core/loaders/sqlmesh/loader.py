"""The loader for SQLMesh projects and folders of plain SELECTs. It imports the SQL parser only to load."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.base import Inputs, Loader

if TYPE_CHECKING:
    from sqlglot import exp

    from airflow_provider_mesh.core.loaders.config.config import Config
    from airflow_provider_mesh.core.loaders.project import Project

_FOLDERS = ("models", "audits", "macros", "signals", "external_models")


class SqlMeshLoader(Loader):
    """Reads SQLMesh projects and plain SELECTs. It claims every folder, so it comes last among the loaders."""

    def claims(self, root: Path) -> bool:
        return True

    def inputs(self, root: Path) -> Inputs:
        personal = Path(os.environ.get("SQLMESH_HOME") or Path.home() / ".sqlmesh")
        paths = [path for folder in _FOLDERS for path in files.find(root, folder, (".sql", ".py", ".yaml", ".yml"))]
        paths += [*files.CONFIG_NAMES, *files.EXTERNAL_NAMES, *(str(personal / name) for name in files.CONFIG_NAMES)]
        paths += [".env", *sorted(path.name for path in root.glob("*.py"))]
        overrides = sorted(name for name in os.environ if name.startswith("SQLMESH__"))
        return Inputs(paths, files.find(root, "seeds", ("",)), overrides)

    def load(self, config: "Config") -> "Project":
        from airflow_provider_mesh.core.loaders.sqlmesh.project import read_project

        return read_project(config)

    def hooks(self, config: "Config", stage: str, environment: str, now: int, views: Iterable[str]) -> "list[exp.Expr]":
        from airflow_provider_mesh.core.loaders.sqlmesh.hooks import render_hooks

        return render_hooks(config, stage, environment, now, views)
