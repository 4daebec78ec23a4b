"""The folder and the environment variables that a project's config and code see."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path

from airflow_provider_mesh.core.common.errors import Location, MeshError

DOTENV = ".env"
EVERY_VARIABLE = "*"
"""In place of a variable's name, for code that goes through the whole environment."""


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


@cache
def watch_environment(on_read: Callable[[str, str | None], None]) -> None:
    """From now on, reports each variable that is looked up in `os.environ`, with its value or None.

    Going through the environment is reported once, as `EVERY_VARIABLE`. The object and its behaviour stay the same.
    """
    if not isinstance(os.environ, os._Environ):
        return
    listed: dict[str, str] = {}

    class Watched(type(os.environ)):  # type: ignore[misc]
        def __iter__(self) -> Iterator[str]:
            on_read(EVERY_VARIABLE, None)
            for name in super().__iter__():
                listed[name] = name
                yield name

        def __getitem__(self, name: str) -> str | None:
            value = None
            try:
                value = super().__getitem__(name)
            finally:
                # A copy looks each variable up by the very string that `__iter__` gave it.
                if isinstance(name, str) and listed.get(name) is not name:
                    on_read(name, value)
            return value  # type: ignore[no-any-return]

    os.environ.__class__ = Watched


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
