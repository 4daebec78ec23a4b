"""Calls a macro that is a Python function, ours or a user's: SQL in, SQL out."""

import inspect
import re
import types
import typing
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.moments import read_start
from airflow_provider_mesh.core.common.time.spans import instant
from airflow_provider_mesh.core.render.macros.evaluator import Evaluator, Expanding, literal_value
from airflow_provider_mesh.core.render.macros.scope import Sql
from airflow_provider_mesh.core.sql.lexer import Fragment

_KEYWORD = re.compile(r"""["`]?(\w+)["`]?\s*(?::=|=>)""")


def call_macro(name: str, function: Callable[..., Any], expander: Expanding, arguments: list[Fragment]) -> str:
    """Calls a Python macro with its arguments expanded and converted to their annotated types. Returns its SQL."""
    dialect = expander.scope.dialect
    positional: list[exp.Expr] = []
    keywords: dict[str, exp.Expr] = {}
    for argument in arguments:
        keyword = _KEYWORD.match(argument.text)
        text = expander.expand(argument.part(keyword.end()) if keyword else argument)
        values = [_parse(piece, expander) for piece in expander.lexer.split(Fragment(text, argument.at))]
        if keyword:
            keywords[keyword[1]] = values[0] if len(values) == 1 else exp.Array(expressions=values)
        else:
            positional += values
    signature = inspect.signature(function)
    try:
        bound = signature.bind(Evaluator(expander), *positional, **keywords)
    except TypeError as error:
        raise MeshError(f"@{name}: {error}. Its parameters are: {', '.join(list(signature.parameters)[1:])}.") from None
    for parameter, hint in _hints(function).items():
        if parameter in list(bound.arguments)[1:]:
            bound.arguments[parameter] = _convert_all(bound.arguments[parameter], hint, dialect)
    try:
        return _as_sql(function(*bound.args, **bound.kwargs), expander)
    except (SqlglotError, ValueError, TypeError, AttributeError) as error:
        raise MeshError(f"@{name} cannot work with these arguments: {error}") from None


def _parse(argument: Fragment, expander: Expanding) -> exp.Expr:
    """Parses an argument. `(1)` is read as a list, as that is how a variable with a list of one value expands."""
    value = sql.parse(argument.text, expander.scope.dialect, argument.at)
    is_list = isinstance(value, exp.Paren) and isinstance(value.this, exp.Literal)
    return exp.Tuple(expressions=[value.this]) if is_list else value


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(inspect.unwrap(function))
    except (NameError, TypeError):
        return {}


def _as_sql(result: Any, expander: Expanding) -> str:
    if result is None:
        return ""
    if isinstance(result, list | tuple | types.GeneratorType):
        return ", ".join(filter(None, (_as_sql(item, expander) for item in result)))
    if isinstance(result, str):
        return expander.expand_result(result)
    return expander.scope.as_sql(result)


def _convert_all(given: Any, hint: Any, dialect: str) -> Any:
    if isinstance(given, tuple):
        return tuple(_convert_all(value, hint, dialect) for value in given)
    if isinstance(given, dict):
        return {key: _convert_all(value, hint, dialect) for key, value in given.items()}
    try:
        return _convert(given, hint, dialect)
    except (TypeError, ValueError, SqlglotError, MeshError):
        # As in SQLMesh, an annotation is not enforced: what cannot be converted is passed as it is.
        return given


def _convert(value: exp.Expr, hint: Any, dialect: str) -> Any:
    origin, members = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        attempts = (_convert_all(value, member, dialect) for member in members)
        if any(isinstance(member, type) and isinstance(value, member) for member in members):
            return value
        return next((attempt for attempt in attempts if attempt is not value), value)
    if origin in (list, tuple):
        items = value.expressions if isinstance(value, exp.Array | exp.Tuple) else [value.unnest()]
        return origin(_convert_all(item, members[0] if members else Any, dialect) for item in items)
    if origin is Sql:
        return Sql(value.sql(dialect))
    if isinstance(origin, type) and issubclass(origin, exp.Expr):
        text = value.name if value.is_string else value.sql(dialect)
        return value if isinstance(value, origin) else _parse_into(text, origin, dialect)
    return _to_plain(value, origin)


def _parse_into(text: str, kind: type[exp.Expr], dialect: str) -> exp.Expr:
    if kind is exp.Table:
        return exp.to_table(text, dialect=dialect)
    if kind is exp.Identifier:
        return exp.parse_identifier(text, dialect)
    if not isinstance(parsed := sql.parse(text, dialect), kind):
        raise TypeError(kind)
    return parsed


def _to_plain(value: exp.Expr, kind: Any) -> Any:
    plain = value.name if isinstance(value, exp.Column | exp.Identifier) else literal_value(value)
    if isinstance(plain, exp.Expr) or plain is None:
        return None if plain is None and kind is type(None) else value
    if kind in (date, datetime):
        at = instant(read_start(str(plain), 0))
        return at if kind is datetime else at.date()
    if kind in (str, typing.Literal):
        return value.name if isinstance(value, exp.Literal) else str(plain)
    if kind is bool:
        return plain if isinstance(plain, bool) else value
    return kind(plain) if kind in (int, float) else value
