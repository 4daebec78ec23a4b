"""Where the router keeps what it sent and what waits. It is never the warehouse, which may be what broke."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Protocol


class Memory(Protocol):
    """Text by key. A key is made of letters, digits and dots. Writing one key never disturbs another."""

    def names(self) -> Collection[str]: ...

    def get(self, key: str) -> str | None: ...

    def set(self, key: str, value: str) -> None: ...

    def delete(self, key: str) -> None: ...


class FileMemory:
    """A file for each key, readable by its owner alone."""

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
