"""Records in memory: on their own, or as changes laid over other records."""

from typing import Any, Generic, Protocol, TypeVar, cast

T = TypeVar("T")
Key = tuple[str, str]
"""A scope and a name."""


class Records(Protocol[T]):
    """One table of the state, for reading. Each record is found by a scope and a name."""

    def get(self, scope: str, name: str) -> T | None:
        """Returns one record, or None."""

    def within(self, scope: str) -> dict[str, T]:
        """Returns a scope's records, by name."""

    def all(self) -> dict[Key, T]:
        """Returns every record."""

    def keys(self) -> set[Key]:
        """Returns the key of every record, without reading the records."""


class Edits(Generic[T]):
    """`Records` with changes laid over them. With nothing beneath, it is a table in memory."""

    def __init__(self, base: Records[T] | None = None) -> None:
        self._base = base
        self.changed: dict[str, dict[str, T | None]] = {}
        """By scope and name. None is a record that was deleted."""
        self.is_open = True

    def put(self, scope: str, name: str, record: T | None) -> None:
        """Sets a record. None deletes it."""
        assert self.is_open, "the stored state changes only inside `Store.update`"
        self.changed.setdefault(scope, {})[name] = record

    def get(self, scope: str, name: str) -> T | None:
        if scope in self.changed and name in self.changed[scope]:
            return self.changed[scope][name]
        return self._base.get(scope, name) if self._base else None

    def within(self, scope: str) -> dict[str, T]:
        merged = {**(self._base.within(scope) if self._base else {}), **self.changed.get(scope, {})}
        return {name: record for name, record in merged.items() if record is not None}

    def all(self) -> dict[Key, T]:
        merged = {**(self._base.all() if self._base else {}), **self.changes()}
        return {key: record for key, record in merged.items() if record is not None}

    def keys(self) -> set[Key]:
        merged = {**dict.fromkeys(self._base.keys() if self._base else (), True), **self.changes()}
        return {key for key, record in merged.items() if record is not None}

    def changes(self) -> dict[Key, T | None]:
        """Returns what was put."""
        return {(scope, name): record for scope, records in self.changed.items() for name, record in records.items()}


class Watched(Generic[T]):
    """`Records` that remember each question and its answer, to tell later whether the answers still hold."""

    def __init__(self, base: Records[T], *, by_content: bool) -> None:
        """With `by_content`, a record's name is its digest. It can never change, so `get` is not watched."""
        self._base, self._by_content = base, by_content
        self._answers: dict[tuple[str, ...], Any] = {}

    def get(self, scope: str, name: str) -> T | None:
        return self._base.get(scope, name) if self._by_content else cast(T | None, self._ask("get", scope, name))

    def within(self, scope: str) -> dict[str, T]:
        return dict(self._ask("within", scope))

    def all(self) -> dict[Key, T]:
        return dict(self._ask("all"))

    def keys(self) -> set[Key]:
        return set(self._ask("keys"))

    def holds_in(self, records: Records[T]) -> bool:
        """Tells whether these records give the same answers."""
        return all(getattr(records, method)(*key) == answer for (method, *key), answer in self._answers.items())

    def _ask(self, *question: str) -> Any:
        if question not in self._answers:
            self._answers[question] = getattr(self._base, question[0])(*question[1:])
        return self._answers[question]
