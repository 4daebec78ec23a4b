"""Finds the tables that a Python model asks for with `context.resolve_table`, without running it."""

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from airflow_provider_mesh.core.render.python.code import Code

_CALLS = ("context.table", "ctx.table")


def resolved_tables(code: Code, function: Callable[..., Any]) -> list[str]:
    """Returns the table names that are made of constants. One known only at run time belongs in `depends_on`."""
    function = inspect.unwrap(function)
    known = function.__globals__ | _bound_values(function)
    found = set()
    for argument in _table_arguments(code, function):
        if not any(isinstance(node, ast.Call) for node in ast.walk(argument)):
            with suppress(NameError, AttributeError, LookupError, TypeError):
                found.add(eval(ast.unparse(argument), dict(known)))
    return sorted(name for name in found if isinstance(name, str))


def _bound_values(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    defaults = {param.name: param.default for param in parameters if param.default is not param.empty}
    return {**inspect.getclosurevars(function).nonlocals, **defaults}


def _table_arguments(code: Code, function: Callable[..., Any]) -> list[ast.expr]:
    own = code.definition_of(function)
    helpers = {node.id for node in ast.walk(own) if isinstance(node, ast.Name)}
    helpers |= {node.attr for node in ast.walk(own) if isinstance(node, ast.Attribute)}
    own_names = {function.__name__, *function.__code__.co_varnames}
    return [
        argument
        for tree in (own, *code.reachable(helpers - own_names, functions_only=True))
        for call in ast.walk(tree)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        if call.func.attr == "resolve_table" or ast.unparse(call.func) in _CALLS
        for argument in (*call.args[:1], *(keyword.value for keyword in call.keywords))
    ]
