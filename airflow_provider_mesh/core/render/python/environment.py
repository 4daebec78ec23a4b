"""The folder and the environment variables that a project's config and code see."""

import os
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path

from airflow_provider_mesh.core.common.errors import Location, MeshError

DOTENV = ".env"


def read_dotenv(root: Path) -> dict[str, str]:
    """Returns the variables of the project's `.env`, if it has one."""
    if not (root / DOTENV).is_file():
        return {}
    from dotenv import dotenv_values

    try:
        values = dotenv_values(root / DOTENV, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise MeshError("cannot read the file. It must be readable, and in UTF-8.", Location(DOTENV)) from None
    return {name: value for name, value in values.items() if value is not None}


@contextmanager
def project_environment(root: Path, variables: Mapping[str, str]) -> Iterator[None]:
    """Changes to `root` and sets the environment variables, inside the block. Enter it before any thread starts."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        with chdir(root):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
