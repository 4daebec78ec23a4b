"""Finds the macro variables that a Python function reads, without running it."""

import ast
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from airflow_provider_mesh.core.render.macros.scope import mentioned_names
from airflow_provider_mesh.core.render.python.code import Code

ALL = "*"
"""Stands for every variable, where the code passes them on together."""
_BOUNDS = {"start", "end"}


def names_read(code: Code, function: Callable[..., Any]) -> set[str]:
    """Returns the variables that a function and its helpers look up, and the variables and macros in their SQL."""
    names: set[str] = set()
    texts: set[str] = set()
    computes_a_name = False
    for tree in code.with_helpers(function):
        texts |= set(_texts(tree))
        names |= {ALL if key is None else key for key in _keys(tree, _is_variables)}
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "var":
                name = _first_argument(call)
                names.add(name or "")
                computes_a_name |= name is None
    names |= mentioned_names(" ".join(texts)) | (texts if computes_a_name else set())
    return {name.lower() for name in names}


def takes_bounds(code: Code, function: Callable[..., Any]) -> bool:
    """Tells whether a model's function uses the `start` or `end` that it is given, or passes them on."""
    function = inspect.unwrap(function)
    body = code.definition_of(function)
    used = {node.id for node in ast.walk(body) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    is_elsewhere = not any(ast.iter_child_nodes(body))
    parameters = inspect.signature(function).parameters.values()
    rest = next((parameter.name for parameter in parameters if parameter.kind is parameter.VAR_KEYWORD), None)
    named = _BOUNDS & {parameter.name for parameter in parameters}
    if is_elsewhere or used & {"locals", "vars"}:
        return bool(named or rest)
    keys = set(_keys(body, lambda node: isinstance(node, ast.Name) and node.id == rest))
    return bool(named & used or keys & {None, *_BOUNDS})


def _is_variables(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "locals"


def _keys(tree: ast.AST, is_mapping: Callable[[ast.AST], bool]) -> Iterator[str | None]:
    """Yields the key of each read of a mapping: None if the key is computed, or the mapping is used as a whole."""
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    for mapping in filter(is_mapping, parents):
        match use := parents[mapping]:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Compare() | ast.Attribute(attr="update"):
                pass
            case ast.Subscript(slice=ast.Constant(value=str(key))):
                yield key
            case ast.Attribute(attr="get" | "pop" | "setdefault") if isinstance(call := parents[use], ast.Call):
                yield _first_argument(call)
            case _:
                yield None


def _first_argument(call: ast.Call) -> str | None:
    match [*call.args, *(keyword.value for keyword in call.keywords)]:
        case [ast.Constant(value=str(text)), *_]:
            return text
    return None


def _texts(tree: ast.AST) -> Iterator[str]:
    """Yields the strings in a tree, without docstrings."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield node.value
