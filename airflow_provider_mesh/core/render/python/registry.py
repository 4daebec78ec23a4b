"""Collects what a project's Python declares with `@macro`, `@model` and `@signal`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Declaration:
    function: Function
    properties: dict[str, Any]
    module: str
    """The one whose import declared it, which a factory's function need not be from."""


@dataclass
class Registry:
    macros: dict[str, Function] = field(default_factory=dict)
    signals: dict[str, Function] = field(default_factory=dict)
    models: list[Declaration] = field(default_factory=list)

    def macro(self, name: str | Function = "", **_options: Any) -> Function:
        return _register(self.macros, name)

    def signal(self, name: str | Function = "", **_options: Any) -> Function:
        return _register(self.signals, name)

    def model(self, name: str | None = None, **properties: Any) -> Function:
        def declare(function: Function) -> Function:
            self.models.append(Declaration(function, {"name": name, **properties}, _importing()))
            return function

        return declare


def _importing() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals["__name__"]) if frame else ""


def _register(functions: dict[str, Function], name: str | Function) -> Function:
    def register(function: Function) -> Function:
        functions[(name if name and isinstance(name, str) else function.__name__).lower()] = function
        return function

    return register(name) if callable(name) else register
