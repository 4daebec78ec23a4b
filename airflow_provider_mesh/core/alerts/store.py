"""Where the router keeps what it sent and what waits. It is never the warehouse, which may be what broke."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec

from airflow_provider_mesh.core.common.log import log

T = TypeVar("T")


class AlertStore(Protocol):
    """A store of text by key. A key is made of letters, digits, `_` and `.`. Writing one disturbs no other."""

    def names(self) -> Collection[str]:
        """Returns all keys."""

    def get(self, key: str) -> str | None:
        """Returns a key's text, or None."""

    def set(self, key: str, value: str) -> None:
        """Stores text under a key."""

    def delete(self, key: str) -> None:
        """Removes a key."""


class FileStore:
    """The command line's `AlertStore`: a file for each key, readable by its owner alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def names(self) -> Collection[str]:
        return [path.stem for path in self.folder.glob("*.json")]

    def get(self, key: str) -> str | None:
        try:
            return self._path(key).read_text("utf-8", errors="replace")
        except FileNotFoundError:
            return None

    def set(self, key: str, value: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(suffix=".draft", dir=self.folder)
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(value)
        Path(draft).replace(self._path(key))

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.json"


class AlertRecords:
    """Reads and writes typed values under one prefix of a store. Keys are listed once, so an absent one costs no call.

    A store that fails reads as empty: an alert sent twice is better than one not sent.
    """

    def __init__(self, store: AlertStore, scope: str) -> None:
        self._store = store
        self._scope = f"{scope}."
        self._keys: set[str] = set()
        self._values: dict[str, str | None] = {}
        self.is_broken = False
        self.refresh()

    def refresh(self) -> None:
        """Lists the store's keys again."""
        with self._tolerating_errors():
            names = self._store.names()
            self._keys = {name.removeprefix(self._scope) for name in names if name.startswith(self._scope)}

    def under(self, prefix: str) -> list[str]:
        """Returns the keys that start with `prefix.`, sorted."""
        return sorted(key for key in self._keys if key.startswith(f"{prefix}."))

    def get(self, key: str, kind: type[T]) -> T | None:
        """Returns a key's value, or None. One that cannot be decoded is deleted."""
        if key in self._keys and key not in self._values and not self.is_broken:
            with self._tolerating_errors():
                self._values[key] = self._store.get(self._scope + key)
        if (text := self._values.get(key)) is None:
            return None
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.DecodeError:
            log.warning("Dropped the alert record %s, which cannot be read.", key)
            self.delete(key)
            return None

    def set(self, key: str, value: object) -> None:
        """Stores a value as JSON, unless it is unchanged."""
        text = msgspec.json.encode(value).decode()
        if text != self._values.get(key) and not self.is_broken:
            with self._tolerating_errors():
                self._store.set(self._scope + key, text)
        self._keys.add(key)
        self._values[key] = text

    def delete(self, key: str) -> None:
        """Removes a key, if it exists."""
        if key in self._keys and not self.is_broken:
            with self._tolerating_errors():
                self._store.delete(self._scope + key)
        self._keys.discard(key)
        self._values.pop(key, None)

    @contextmanager
    def _tolerating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.is_broken = True
            log.warning("The memory of alerts is out of reach, so an alert may repeat or not be kept: %r", error)
