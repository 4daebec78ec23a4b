"""Picks models by name, wildcard, `tag:` and `+`, for the command line and for DAGs alike."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Protocol

from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean
from airflow_provider_mesh.core.common.graph import Graph, reach, reverse

_TOKEN = re.compile(r'[&|^()]|(?:"[^"]*"|[^\s&|^()])+')
_MAX_TOKENS = 200


def select(selectors: Iterable[str], parents: Graph, tags: Mapping[str, Collection[str]]) -> set[str]:
    """Returns the names that any selector matches. Each may use `&`, `|`, `^` for negation, and brackets.

    >>> graph = {"a.x": [], "a.y": ["a.x"], "b.z": ["a.y"]}
    >>> sorted(select(["a.y+"], graph, {})), sorted(select(["+b.z & ^tag:raw"], graph, {"a.x": ["raw"]}))
    (['a.y', 'b.z'], ['a.y', 'b.z'])
    """
    return {name for selector in selectors for name in _Selector(selector, parents, tags).read()}


class Selectable(Protocol):
    """A model, as a selector sees it."""

    @property
    def parents(self) -> Collection[str]:
        """Returns the names that the model reads."""

    @property
    def tags(self) -> Collection[str]:
        """Returns the model's tags."""


def choose(
    wanted: Collection[str], unwanted: Collection[str], models: Mapping[str, Selectable], others: Iterable[str] = ()
) -> set[str]:
    """Returns all models, or those that are wanted, less those that are not. `others` may be named as well.

    Raises if a wanted selector matches nothing, or if nothing is left.
    """
    parents: Graph = {**dict.fromkeys(others, ()), **{name: model.parents for name, model in models.items()}}
    tags = {name: model.tags for name, model in models.items()}
    chosen = set() if wanted else set(parents)
    for selector in wanted:
        if not (matches := select([selector], parents, tags)):
            known = {f"tag:{tag}" for own in tags.values() for tag in own} if "tag:" in selector else parents
            raise MeshError(f"no model matches '{selector}'. {did_you_mean(selector, known)}".rstrip())
        chosen |= matches
    if chosen and not (chosen := chosen - select(unwanted, parents, tags)):
        raise MeshError(f"no model is left once {', '.join(unwanted)} is excluded.")
    return chosen


class _Selector:
    """Evaluates one selector by recursive descent."""

    def __init__(self, text: str, parents: Graph, tags: Mapping[str, Collection[str]]) -> None:
        self.text, self.parents, self.tags = text, parents, tags
        self.tokens = _TOKEN.findall(text.lower())[::-1]

    def read(self) -> set[str]:
        if len(self.tokens) > _MAX_TOKENS:
            raise MeshError(f"a selector may have {_MAX_TOKENS} parts. Give several selectors instead.")
        names = self._either()
        if self.tokens:
            raise self._malformed()
        return names & self.parents.keys()

    def _either(self) -> set[str]:
        names = self._both()
        while self._take("|"):
            names |= self._both()
        return names

    def _both(self) -> set[str]:
        names = self._term()
        while self._take("&"):
            names &= self._term()
        return names

    def _term(self) -> set[str]:
        if self._take("^"):
            return self.parents.keys() - self._term()
        up = self._take("+")
        if self._take("("):
            names = self._either()
            if not self._take(")"):
                raise self._malformed()
            down = self._take("+")
        elif self.tokens and self.tokens[-1] not in "&|)":
            word = self.tokens.pop()
            names, up, down = self._matching(word.strip("+")), up or word.startswith("+"), word.endswith("+")
        else:
            raise self._malformed()
        return reach(self.parents if up else {}, names) | reach(reverse(self.parents) if down else {}, names)

    def _matching(self, pattern: str) -> set[str]:
        if pattern.startswith("tag:"):
            wanted = pattern.removeprefix("tag:")
            return {name for name, tags in self.tags.items() if any(fnmatchcase(tag.lower(), wanted) for tag in tags)}
        bare = {name.replace('"', ""): name for name in self.parents}
        pattern = pattern.replace('"', "")
        if "*" in pattern:
            return {name for plain, name in bare.items() if fnmatchcase(plain, pattern)}
        if pattern in bare:
            return {bare[pattern]}
        # A table's name alone, or with its catalog in front.
        near = [name for plain, name in bare.items() if plain.endswith(f".{pattern}") or pattern.endswith(f".{plain}")]
        if len(near) != 1:
            raise MeshError(f"no model is named '{pattern}'. {did_you_mean(pattern, near or self.parents)}")
        return set(near)

    def _take(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def _malformed(self) -> MeshError:
        return MeshError(f"cannot read the selector '{self.text}'. Examples: shop.orders+, 'shop.*', 'tag:a & ^tag:b'.")
