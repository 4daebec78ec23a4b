"""YAML that remembers its lines, so that a wrong value is reported where it stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import yaml

from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean

T = TypeVar("T")

MAX_VALUES = 1_000_000
MAX_DEPTH = 100


@dataclass(frozen=True)
class Section:
    """A value inside a document. Indexing goes deeper; what is absent has the value None."""

    value: Any
    at: Location
    name: str = ""
    node: yaml.Node | None = None

    def __getitem__(self, key: str | int) -> "Section":
        value, at, node = None, self.at, None
        if isinstance(self.value, dict):
            value = self.value.get(key)
            pairs = self.node.value if isinstance(self.node, yaml.MappingNode) else []
            for key_node, value_node in pairs:
                if key_node.value == str(key):
                    at, node = Location(at.path, key_node.start_mark.line + 1), value_node
        elif isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            value = self.value[key]
            if isinstance(self.node, yaml.SequenceNode) and key < len(self.node.value):
                node = self.node.value[key]
                at = Location(at.path, node.start_mark.line + 1)
        return Section(value, at, f"{self.name}.{key}".lstrip("."), node)

    def __iter__(self) -> Iterator["Section"]:
        return (self[index] for index in range(len(self.read(list[Any], []))))

    def items(self) -> Iterator[tuple[str, "Section"]]:
        """Yields each key of a mapping with its section."""
        return ((str(key), self[key]) for key in self.read(dict[Any, Any], {}))

    def read(self, kind: type[T], default: T | None = None) -> T:
        """Returns the value as `kind`, any type that msgspec knows. Text is accepted for numbers and flags."""
        if self.value is None and default is not None:
            return default
        try:
            return msgspec.convert(self.value, kind, strict=False)
        except msgspec.ValidationError as error:
            cause, _, path = str(error).partition(" - at `$")
            section = self
            for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
                section = section[key or int(index)]
            raise section.error(cause[0].lower() + cause[1:] + ".") from None

    def allow_only(self, *known: str) -> None:
        """Raises if the mapping has a key that is not among these."""
        for key, section in self.items():
            if key not in known:
                where = f" in {self.name}" if self.name else ""
                raise MeshError(f"unknown setting '{key}'{where}. {did_you_mean(key, known)}", section.at)

    def error(self, message: str) -> MeshError:
        """Returns an error that names this setting and its line."""
        return MeshError(f"{self.name}: {message}" if self.name else message, self.at)


class _Loader(yaml.CSafeLoader):
    """Reads scalars by YAML 1.2, as SQLMesh does: `no` and `12:30` are text, and dates stay as they were typed."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None)


def read_yaml(text: str, path: str) -> Section:
    """Parses a document. Repeated keys, and a size or depth beyond the limits, are errors."""
    try:
        _refuse_deep_nesting(text, path)
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return Section(None, Location(path))
        _refuse_repeats_and_bombs(node, path)
        return Section(loader.construct_document(node), Location(path), node=node)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
        hint = "Check the indentation (spaces, not tabs) and the quotes."
        raise MeshError(f"not valid YAML: {cause}. {hint}", Location(path, mark.line + 1 if mark else 1)) from None


def _refuse_deep_nesting(text: str, path: str) -> None:
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise MeshError(f"nested more than {MAX_DEPTH} deep.", Location(path, event.start_mark.line + 1))  # type: ignore[union-attr]


def _refuse_repeats_and_bombs(root: yaml.Node, path: str) -> None:
    waiting, count = [root], 0
    while waiting:
        node = waiting.pop()
        children: list[yaml.Node] = []
        if isinstance(node, yaml.SequenceNode):
            children = node.value
        elif isinstance(node, yaml.MappingNode):
            seen: set[str] = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        at = Location(path, key.start_mark.line + 1)
                        raise MeshError(f"'{key.value}' is set twice. Keep one.", at)
                    seen.add(key.value)
                children.append(value)
        if (count := count + len(children)) > MAX_VALUES:
            raise MeshError(f"holds more than {MAX_VALUES:,} values, aliases counted.", Location(path))
        waiting += children
