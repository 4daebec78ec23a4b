"""Collects what a project's Python declares with `@macro`, `@model` and `@signal`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Declaration:
    """One use of `@model`: the function, and the decorator's arguments."""

    function: Function
    properties: dict[str, Any]
    module: str
    """The module whose import declared it. With a factory, the function may be from another."""


@dataclass
class Registry:
    """The macros, signals and models that were declared. Its methods are the decorators."""

    macros: dict[str, Function] = field(default_factory=dict)
    signals: dict[str, Function] = field(default_factory=dict)
    models: list[Declaration] = field(default_factory=list)

    def macro(self, name: str | Function = "", **_options: Any) -> Function:
        """Registers a macro, as `@macro` or `@macro(...)`."""
        return _register(self.macros, name)

    def signal(self, name: str | Function = "", **_options: Any) -> Function:
        """Registers a signal, as `@signal` or `@signal(...)`."""
        return _register(self.signals, name)

    def model(self, name: str | None = None, **properties: Any) -> Function:
        """Registers a model, as `@model(...)`."""

        def declare(function: Function) -> Function:
            self.models.append(Declaration(function, {"name": name, **properties}, _module_being_imported()))
            return function

        return declare


def _module_being_imported() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals["__name__"]) if frame else ""


def _register(functions: dict[str, Function], name: str | Function) -> Function:
    def register(function: Function) -> Function:
        functions[(name if name and isinstance(name, str) else function.__name__).lower()] = function
        return function

    return register(name) if callable(name) else register
