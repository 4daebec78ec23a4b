"""A `config.py` as the document that the same settings give in YAML."""

from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.common.errors import Location, MeshError, located
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.loaders.python_files import with_imports
from airflow_provider_mesh.core.render.python.code import Code
from airflow_provider_mesh.core.render.python.environment import Environment
from airflow_provider_mesh.core.render.python.sqlmesh_settings import Config, as_document


def read_python_config(root: Path, path: str, environment: Environment) -> Section:
    sources = with_imports(root, path)
    code = Code(root, sources, environment)
    lines = enumerate(sources[path].split("\n"), 1)
    at = Location(path, next((number for number, line in lines if line.replace(":", " ").startswith("config ")), 1))
    with located(at), code.running():
        config = getattr(code.load(path), "config", None)
        if not isinstance(config, Config):
            raise MeshError("the file must set a variable named config. Write: config = Config(...)", at)
        document: dict[str, Any] = as_document(config)
    return Section(document, at)
