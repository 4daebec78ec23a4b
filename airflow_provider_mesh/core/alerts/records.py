"""One send's view of the memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from airflow_provider_mesh.core.alerts.store import Memory
from airflow_provider_mesh.core.common.log import log

T = TypeVar("T")


class Records:
    """Typed values under one scope. The keys are listed once, so what is absent costs no call.

    A memory that fails reads as empty: an alert sent twice is better than one not sent.
    """

    def __init__(self, memory: Memory, scope: str) -> None:
        self._memory = memory
        self._scope = f"{scope}."
        self._keys: set[str] = set()
        self._values: dict[str, str | None] = {}
        self.is_broken = False
        self.refresh()

    def refresh(self) -> None:
        with self._forgiving():
            names = self._memory.names()
            self._keys = {name.removeprefix(self._scope) for name in names if name.startswith(self._scope)}

    def under(self, prefix: str) -> list[str]:
        return sorted(key for key in self._keys if key.startswith(f"{prefix}."))

    def get(self, key: str, kind: type[T]) -> T | None:
        if key in self._keys and key not in self._values and not self.is_broken:
            with self._forgiving():
                self._values[key] = self._memory.get(self._scope + key)
        if (text := self._values.get(key)) is None:
            return None
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.DecodeError:
            log.warning("Dropped the alert record %s, which cannot be read.", key)
            self.delete(key)
            return None

    def set(self, key: str, value: object) -> None:
        text = msgspec.json.encode(value).decode()
        if text != self._values.get(key) and not self.is_broken:
            with self._forgiving():
                self._memory.set(self._scope + key, text)
        self._keys.add(key)
        self._values[key] = text

    def delete(self, key: str) -> None:
        if key in self._keys and not self.is_broken:
            with self._forgiving():
                self._memory.delete(self._scope + key)
        self._keys.discard(key)
        self._values.pop(key, None)

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.is_broken = True
            log.warning("The memory of alerts is out of reach, so an alert may repeat or not be kept: %r", error)
