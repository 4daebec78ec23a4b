"""The environment variables that a project's config and code see."""

import os
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from pathlib import Path

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import Location, MeshError

DOTENV = ".env"


def read_dotenv(root: Path) -> dict[str, str]:
    if not (root / DOTENV).is_file():
        return {}
    from dotenv import dotenv_values

    try:
        values = dotenv_values(root / DOTENV, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise MeshError("cannot read the file. It must be readable, and in UTF-8.", Location(DOTENV)) from None
    return {name: value for name, value in values.items() if value is not None}


class Environment(MutableMapping[str, str]):
    """The process's variables under the project's own. It notes each name that is asked for, and each secret."""

    def __init__(self, own: Mapping[str, str] = {}) -> None:
        self.own = dict(own)
        self.asked: set[str] = set()
        self._process = os.environ

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        value = self.own[name] if name in self.own else self._process[name]
        secrets.notice(name, value or "")
        return value

    def __setitem__(self, name: str, value: str) -> None:
        self.own.pop(name, None)
        self._process[name] = value

    def __delitem__(self, name: str) -> None:
        if self.own.pop(name, None) is None or name in self._process:
            del self._process[name]

    def __iter__(self) -> Iterator[str]:
        return iter({*self._process, *self.own})

    def __len__(self) -> int:
        return len({*self._process, *self.own})

    def copy(self) -> dict[str, str]:
        return dict(self)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """While this lasts, `os.environ` and `os.getenv` answer from here."""
        before = os.environ
        vars(os)["environ"] = self
        try:
            yield
        finally:
            vars(os)["environ"] = before
