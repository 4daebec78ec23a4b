"""The `name value, ...` lists of MODEL and AUDIT blocks, of kinds and of arguments."""

import re
from collections.abc import Callable, Iterable, Mapping

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.sql.lexer import Fragment, Lexer, unquote

_NAME = re.compile(r"""["'`]?(\w+)["'`]?\s*(?::=|=>|=)?""")


class Properties:
    """Reads named values, each of them SQL text. Reading one marks it as known; `refuse_unknown` reports the rest."""

    def __init__(
        self, values: Mapping[str, Fragment], at: Location, lexer: Lexer, expand: Callable[[Fragment], str]
    ) -> None:
        self.values, self.at, self.lexer, self._expand = dict(values), at, lexer, expand
        self.known: set[str] = set()

    def parse(self, fragment: Fragment) -> "Properties":
        """Returns the properties of a nested list, such as a kind's options."""
        return Properties(read_pairs(fragment, self.lexer), fragment.at, self.lexer, self._expand)

    def raw(self, name: str) -> Fragment | None:
        """Returns a value as it is written, or None."""
        self.known.add(name)
        return self.values.get(name)

    def get(self, name: str) -> Fragment | None:
        """Returns a value with its macros expanded, or None if it is absent or NULL."""
        value = self.raw(name)
        expanded = value and Fragment(self._expand(value).strip(), value.at)
        return expanded if expanded and expanded.text.upper() != "NULL" else None

    def require(self, name: str, example: str) -> Fragment:
        """Returns a value as `get` does, or raises an error that shows the example."""
        if not (value := self.get(name)):
            near = [given for given in self.values if did_you_mean(given, [name]).startswith("Did")]
            found = f"unknown property '{near[0]}'. Did you mean '{name}'?" if near else f"'{name}' is missing."
            raise MeshError(f"{found} Write: {name} {example}", self.values[near[0]].at if near else self.at)
        return value

    def text(self, name: str, default: str = "", check: Callable[[str], object] = str) -> str:
        """Returns a value as one unquoted word or string, which `check` may refuse."""
        if not (value := self.get(name)):
            return default
        text = self.word(value)
        try:
            check(text)
        except MeshError as error:
            raise value.error(f"{name}: {error.message}") from None
        return text

    def word(self, value: Fragment) -> str:
        """Returns the fragment unquoted, or raises if it is more than one word or string."""
        first = next(self.lexer.tokens(value))
        if first[0] == value.text and first["string"]:
            return sql.parse(value.text, self.lexer.dialect, value.at).name
        if first[0] != value.text and re.search(r"\s", value.text):
            raise value.error(f"expected one value, but found: {value.text[:60]}. Add a comma, or put it in quotes.")
        return unquote(value.text)

    def choice(self, name: str, choices: Iterable[str], default: str) -> str:
        """Returns a value in lower case, which must be among the choices."""
        word = self.text(name, default).lower()
        if word not in (choices := [*choices]) and word != default:
            raise self.values[name].error(f"{name} cannot be '{word}'. {did_you_mean(word, choices)}")
        return word

    def flag(self, name: str, default: bool = False) -> bool:
        """Returns a value as a boolean."""
        if (value := self.get(name)) and value.text.lower() in ("0", "1"):
            return value.text == "1"
        return self.choice(name, ("true", "false"), str(default).lower()) == "true"

    def count(self, name: str, least: int) -> int | None:
        """Returns a value as a whole number of at least `least`, or None."""
        if not (word := self.text(name)):
            return None
        if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) < least:
            raise self.values[name].error(f"{name} must be a whole number, {least} or more, not {word}.")
        return int(word)

    def items(self, name: str) -> list[Fragment]:
        """Returns the members of a list."""
        return self.lexer.items(value) if (value := self.get(name)) else []

    def words(self, name: str) -> tuple[str, ...]:
        """Returns the members of a list, unquoted."""
        return tuple(map(self.word, self.items(name)))

    def expressions(self, name: str) -> tuple[str, ...]:
        """Returns a list of columns or expressions as normalized SQL. A string names a column."""
        parsed = [sql.parse(item.text, self.lexer.dialect, item.at) for item in self.items(name)]
        return tuple((exp.column(node.name) if node.is_string else node).sql(self.lexer.dialect) for node in parsed)

    def ignore(self, *names: str) -> None:
        """Marks properties as known without reading them."""
        self.known.update(names)

    def refuse_unknown(self, where: str) -> None:
        """Raises if a property was neither read nor ignored."""
        for name, value in self.values.items():
            if name not in self.known:
                raise value.error(f"unknown property '{name}' in {where}. {did_you_mean(name, self.known)}")


def read_pairs(fragment: Fragment, lexer: Lexer) -> dict[str, Fragment]:
    """Returns the values of a `name value, ...` list, by lower-case name."""
    pairs: dict[str, Fragment] = {}
    for item in lexer.split(fragment):
        name = _NAME.match(item.text)
        if not name or not (value := item.part(name.end())).text:
            raise item.error(f"expected a name and a value, but found: {item.text[:60]}")
        if name[1].lower() in pairs:
            raise item.error(f"'{name[1]}' is set twice. Keep one.")
        pairs[name[1].lower()] = value
    return pairs
