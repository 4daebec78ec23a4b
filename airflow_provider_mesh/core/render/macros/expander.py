"""Turns SQL with `@` macros into plain SQL, text to text, keeping its lines."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.render.macros import helpers
from airflow_provider_mesh.core.render.macros.calls import call_macro
from airflow_provider_mesh.core.render.macros.evaluator import Evaluator
from airflow_provider_mesh.core.render.macros.scope import Scope, Sql
from airflow_provider_mesh.core.sql.lexer import MAX_LENGTH, Fragment, if_branches, lexer_for, unquote

MAX_DEPTH = 50
MAX_CALLS = 100_000

_NOTHING = "\0"
# A macro that expands to nothing takes one AND, OR, comma or keyword with it: the one that binds it most tightly.
_WITH_ITS_JOINER = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\0\s*and\b",
        r"\band\s*\0",
        r"\0\s*(?:,|or\b)",
        r"(?:,|\b(?:or|where|having|qualify))\s*\0",
        r"\0",
    )
]
_REFERENCE = re.compile(r"@\{(\w+)\}|@(\w+)")
# The macros that keep or drop the clause after them, as in `@WHERE(condition) a > 1`.
_CLAUSES = {"with", "join", "where", "group_by", "having", "order_by", "limit"}
_JOIN_WORDS = "left|right|full|inner|outer|cross|semi|anti|natural|asof"
_CLAUSE_START = re.compile(
    rf"@?(?:select|join|where|group(?:_by)?|having|qualify|window|order(?:_by)?|limit|union|except|intersect)\b"
    rf"|(?:(?:{_JOIN_WORDS})\s+)+@?join\b|;",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Lambda:
    """A macro function written in SQL, as in `x -> x + 1`."""

    parameters: tuple[str, ...]
    body: Fragment


class Expander:
    """Expands the macros of one model, with the variables of its `Scope`."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.lexer = lexer_for(scope.dialect)
        self._arguments: dict[str, Sql] = {}
        self._depth = self._calls = 0

    def expand(self, fragment: Fragment) -> str:
        """Returns the fragment's SQL with its Jinja rendered and its macros expanded."""
        if fragment.jinja:
            from airflow_provider_mesh.core.render.macros.jinja import render_jinja

            fragment = Fragment(render_jinja(fragment, Evaluator(self)), fragment.at)
        if "@" not in fragment.text and not self._arguments:
            return fragment.text
        fragment = self.lexer.without_comments(fragment)
        written, position = [], 0
        tokens = self.lexer.tokens(fragment)
        while token := next(tokens, None):
            if "@" not in token[0] and token[0].lower() not in self._arguments:
                continue
            written.append(fragment.text[position : token.start()])
            try:
                text, position = self._replace(fragment, token, written)
            except MeshError as error:
                raise MeshError(error.message, error.at or fragment.place(token.start())) from None
            lost_lines = fragment.text.count("\n", token.start(), position) - text.count("\n")
            written.append(_guarded(text, fragment.text[position : position + 2]) + "\n" * lost_lines)
            tokens = self.lexer.tokens(fragment, position)
        result = "".join([*written, fragment.text[position:]])
        if len(result) > MAX_LENGTH:
            raise fragment.error(f"the macros expand to more than {MAX_LENGTH:,} characters.")
        for vanished in _WITH_ITS_JOINER if _NOTHING in result else ():
            result = vanished.sub(lambda match: "\n" * match[0].count("\n"), result)
        return result

    def expand_result(self, text: str) -> str:
        """Expands what a Python macro returned. An error in it is reported at the call."""
        try:
            return self.expand(self.lexer.without_comments(Fragment(text, Location(""))))
        except MeshError as error:
            raise MeshError(error.message) from None

    def value(self, fragment: Fragment) -> Any:
        """Evaluates a constant expression, such as the condition of `@IF`."""
        text = self.expand(fragment).strip()
        if text.upper() in ("TRUE", "FALSE"):
            return text.upper() == "TRUE"
        from sqlglot.executor.env import ENV
        from sqlglot.executor.python import Python

        tree = sql.parse(text, self.scope.dialect, fragment.at)
        try:
            return eval(Python().generate(tree), {**ENV, "POW": _power})
        except Exception:
            raise fragment.error(
                f"cannot evaluate {text} before the query runs. Use constants and variables."
            ) from None

    def _replace(self, fragment: Fragment, token: re.Match[str], written: list[str]) -> tuple[str, int]:
        """Returns the expansion of the token, and the offset at which the text goes on after it."""
        word, end = token[0], token.end()
        following = fragment.text[end : end + 1]
        if word == "@" and following == "'":
            string = next(self.lexer.tokens(fragment, end))
            return self._fill_string(string[0]), string.end()
        if token["quoted"]:
            return self._fill(word, lambda text: text.replace(word[0], word[0] * 2)), end
        if not token["word"] or word.startswith("@@"):
            return word, end
        if "@" not in word:
            return (word if following == "(" else self._arguments[word.lower()]), end
        if not re.fullmatch(r"@\w+", word):
            return self._identifier(word), end
        name = word[1:].lower()
        if following != "(":
            return self._variable(name), end
        close = self.lexer.closing(fragment, end)
        arguments = self.lexer.split(fragment.part(end + 1, close))
        if name in _CLAUSES and len(arguments) == 1:
            return self._clause(name, arguments[0], fragment, close + 1, written)
        with self._deeper():
            return self._call(name, arguments).strip() or _NOTHING, close + 1

    def _variable(self, name: str) -> str:
        return self.scope.as_sql(self._lookup(name))

    def _lookup(self, name: str) -> Any:
        if name in self._arguments:
            return self._arguments[name]
        if name not in self.scope.variables:
            if re.match("(start|end)_", name) and "start_ds" not in self.scope.variables:
                raise MeshError(f"@{name} is only known to incremental models. Use @execution_*, or change the kind.")
            raise MeshError(f"unknown macro variable @{name}. {did_you_mean(name, self.scope.variables)}")
        if isinstance(value := self.scope.get(name), Lambda):
            raise MeshError(f"@{name} is a function. Call it: @{name}(...).")
        return value

    def _fill(self, text: str, escape: Any = str) -> str:
        """Returns a string or a name with the values of the variables in it."""

        def known(reference: re.Match[str]) -> str:
            name = (reference[1] or reference[2]).lower()
            if reference[2] and name not in self._arguments and name not in self.scope.variables:
                return reference[0]
            return str(escape(self.scope.as_text(self._lookup(name))))

        return _REFERENCE.sub(known, text)

    def _fill_string(self, literal: str) -> str:
        return self.scope.as_sql(self._fill(unquote(literal)))

    def _identifier(self, word: str) -> str:
        name = self._fill(word)
        if re.fullmatch(r"[\d.]*|(?!\d)[\w.@]*", name):
            return name
        return exp.to_identifier(name, quoted=True).sql(self.scope.dialect)

    def _clause(self, name: str, test: Fragment, fragment: Fragment, start: int, written: list[str]) -> tuple[str, int]:
        """Expands `@WHERE(test)` and the like: to the keyword if the test holds, or else drops the whole clause."""
        end = len(fragment.text)
        inside = False
        for token in self.lexer.outermost(fragment, start):
            if (token[0] in ")]" and not inside) or _CLAUSE_START.match(fragment.text, token.start()):
                end = token.start()
                break
            inside = token[0] in "([{"
        self._note_choice(test.text, fragment.text[start:end])
        if self.value(test):
            return name.upper().replace("_", " ") + " ", start
        written[-1] = re.sub(rf"(?:\b(?:{_JOIN_WORDS})\s+)+$", "", written[-1], flags=re.IGNORECASE)
        return " ", end

    def _call(self, name: str, arguments: list[Fragment]) -> str:
        if isinstance(function := self.scope.variables.get(name), Lambda):
            return self._apply(function, [self.expand(argument) for argument in arguments])
        if macro := self.scope.python_macro(name):
            self.scope.trace.python_macros.add(name)
            return call_macro(name, macro, self, arguments)
        if name in _FORMS:
            least, most, form = _FORMS[name]
            if not least <= len(arguments) <= most:
                raise MeshError(f"@{name.upper()} cannot take {len(arguments)} argument(s).")
            return str(form(self, *arguments))
        if name in helpers.MACROS:
            return call_macro(name, helpers.MACROS[name], self, arguments)
        raise MeshError(f"unknown macro @{name}. {did_you_mean(name, [*_FORMS, *helpers.MACROS, *_CLAUSES])}")

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        self._depth += 1
        self._calls += 1
        if self._depth > MAX_DEPTH:
            raise MeshError(f"macros call each other more than {MAX_DEPTH} deep. Does one call itself?")
        if self._calls > MAX_CALLS:
            raise MeshError(f"one model may make {MAX_CALLS:,} macro calls.")
        try:
            yield
        finally:
            self._depth -= 1

    def _lambda(self, fragment: Fragment) -> Lambda | None:
        if head := re.match(r"(\w+|\([\w\s,]*\))\s*->(?!>)", fragment.text):
            return Lambda(tuple(re.findall(r"\w+", head[1].lower())), fragment.part(head.end()))
        named = self.scope.variables.get(fragment.text[1:].lower()) if fragment.text.startswith("@") else None
        return named if isinstance(named, Lambda) else None

    def _apply(self, function: Lambda, values: Sequence[str]) -> str:
        if len(values) == 1 < len(function.parameters):
            values = [item.text for item in self.lexer.items(Fragment(values[0], function.body.at))]
        if len(values) != len(function.parameters):
            raise MeshError(f"the function takes {len(function.parameters)} argument(s), but got {len(values)}.")
        outer = self._arguments
        self._arguments = outer | {
            name: Sql(value.strip()) for name, value in zip(function.parameters, values, strict=True)
        }
        try:
            with self._deeper():
                return self.expand(function.body).strip()
        finally:
            self._arguments = outer

    def _items_and_function(self, arguments: Sequence[Fragment]) -> tuple[list[str], Lambda]:
        if not (function := self._lambda(arguments[-1])):
            raise MeshError("the last argument must be a function, as in x -> x + 1.")
        text = ", ".join(self.expand(argument).strip() for argument in arguments[:-1])
        return [item.text for item in self.lexer.items(Fragment(text, arguments[0].at))], function

    def _note_choice(self, *source: str) -> None:
        self.scope.trace.choices.append(self.lexer.normalize(" , ".join(source)))

    def _each(self, *arguments: Fragment) -> str:
        items, function = self._items_and_function(arguments)
        return ", ".join(filter(None, (self._apply(function, [item]) for item in items)))

    def _filter(self, *arguments: Fragment) -> str:
        items, function = self._items_and_function(arguments)
        kept = (item for item in items if self.value(Fragment(self._apply(function, [item]), function.body.at)))
        return ", ".join(kept)

    def _reduce(self, *arguments: Fragment) -> str:
        items, function = self._items_and_function(arguments)
        result = items[0] if items else ""
        for item in items[1:]:
            result = self._apply(function, [result, item])
        return result

    def _if(self, test: Fragment, *branches: Fragment) -> str:
        self._note_choice(test.text, *(branch.text for branch in branches))
        branches = if_branches(branches)
        if len(branches) > 2:
            raise MeshError("@IF takes a condition and one or two results.")
        chosen = branches[:1] if self.value(test) else branches[1:]
        return self.expand(chosen[0]) if chosen else ""

    def _eval(self, expression: Fragment) -> str:
        self._note_choice(expression.text)
        value = self.value(expression)
        if not isinstance(value, str | int | float | date | datetime | list | None):
            raise expression.error(f"{expression.text} has no value that SQL can hold.")
        return self.scope.as_sql(value)

    def _def(self, name: Fragment, value: Fragment) -> str:
        self.scope.variables[name.text.lower()] = self._lambda(value) or Sql(self.expand(value).strip())
        return ""

    def _sql(self, text: Fragment, _into: Fragment | None = None) -> str:
        return self._fill(unquote(self.expand(text).strip()))

    def _var(self, name: Fragment, default: Fragment | None = None) -> str:
        key = unquote(self.expand(name).strip()).lower()
        self.scope.trace.variables.add(key)
        if key in self.scope.variables:
            return self._variable(key)
        return self.expand(default) if default else "NULL"

    def _blueprint_var(self, name: Fragment, default: Fragment | None = None) -> str:
        if (key := unquote(self.expand(name).strip()).lower()) in self.scope.blueprint:
            return self.scope.as_sql(self.scope.blueprint[key])
        return self.expand(default) if default else "NULL"


def _power(base: float, exponent: float) -> Any:
    math.pow(base, exponent)  # Overflows at once, where whole numbers would take hours.
    return pow(base, exponent)


def _guarded(text: str, following: str) -> str:
    """Brackets an expansion before `::`, so that the cast covers it all, and spaces a minus, so that no `--` forms."""
    if following == "::" and not re.fullmatch(r"[\w.]+", text):
        return f"({text})"
    return f" {text}" if text.startswith("-") else text


# The macros that decide for themselves which of their arguments to expand: fewest and most arguments, and the code.
_FORMS: dict[str, tuple[int, int, Any]] = {
    "each": (2, MAX_CALLS, Expander._each),
    "filter": (2, MAX_CALLS, Expander._filter),
    "reduce": (2, MAX_CALLS, Expander._reduce),
    "if": (2, MAX_CALLS, Expander._if),
    "eval": (1, 1, Expander._eval),
    "def": (2, 2, Expander._def),
    "sql": (1, 2, Expander._sql),
    "var": (1, 2, Expander._var),
    "blueprint_var": (1, 2, Expander._blueprint_var),
}
