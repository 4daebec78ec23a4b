"""A `config.py` as the document that the same settings give in YAML."""

import json
import os
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.common.errors import Location, MeshError, located
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.loaders.config.from_text import ConfigReader
from airflow_provider_mesh.core.loaders.python_files import with_imports
from airflow_provider_mesh.core.render.python.code import Code
from airflow_provider_mesh.core.render.python.environment import project_environment
from airflow_provider_mesh.core.render.python.sqlmesh_settings import Config, as_document


def read_python_config(root: Path, path: str, reader: ConfigReader) -> Section:
    """Runs a `config.py`, and returns its `config` as a document."""
    sources = with_imports(root, path)
    code = Code(root, sources)
    lines = enumerate(sources[path].split("\n"), 1)
    at = Location(path, next((number for number, line in lines if line.replace(":", " ").startswith("config ")), 1))
    with project_environment(root, reader.own_variables), located(at), code.running():
        config = getattr(code.load(path), "config", None)
        if not isinstance(config, Config):
            raise MeshError("the file must set a variable named config. Write: config = Config(...)", at)
        document: dict[str, Any] = as_document(config)
        # What a library reads from its own copy of the environment is not seen, so guess that from strings and values.
        given = json.dumps(document, default=str, skipkeys=True)
        used = {name for name, value in os.environ.items() if len(value) > 3 and json.dumps(value) in given}
        named = {name for name in code.constants if name.isupper() or name in os.environ}
        for name in code.variables_read | used | named:
            reader.variable(name)
    return Section(document, at)
