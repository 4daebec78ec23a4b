"""Answers a project's `from sqlmesh... import x`. The name decides the answer; the module's path does not."""

import importlib.abc
import importlib.util
import time
from datetime import UTC, date, datetime
from enum import StrEnum
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.moments import read_start
from airflow_provider_mesh.core.common.time.spans import instant
from airflow_provider_mesh.core.model.kinds.registry import KINDS
from airflow_provider_mesh.core.render.macros.evaluator import EngineAdapter, Evaluator, ExecutionContext
from airflow_provider_mesh.core.render.macros.scope import Sql
from airflow_provider_mesh.core.render.python.registry import Registry
from airflow_provider_mesh.core.render.python.sqlmesh_settings import CLASSES


def _to_datetime(value: Any) -> datetime:
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return instant(read_start(str(value), int(time.time())))


def _parse_one(text: str, dialect: str | None = None, into: Any = None) -> Any:
    return exp.maybe_parse(text, dialect=dialect, into=into)


_NAMES: dict[str, Any] = {
    **CLASSES,
    **dict.fromkeys(("Model", "Snapshot", "QueryOrDF", "Query", "DF"), Any),
    "EngineAdapter": EngineAdapter,
    "ExecutionContext": ExecutionContext,
    "MacroEvaluator": Evaluator,
    "SQL": Sql,
    "exp": exp,
    "ModelKindName": StrEnum("ModelKindName", {name: name for name in KINDS}),
    "RuntimeStage": StrEnum(
        "RuntimeStage", "LOADING CREATING EVALUATING PROMOTING AUDITING TESTING BEFORE_ALL AFTER_ALL"
    ),
    "DatetimeRanges": list[tuple[datetime, datetime]],
    "TimeLike": date | datetime | str | int | float,
    "SQLMeshError": MeshError,
    "ConfigError": MeshError,
    "MacroEvalError": MeshError,
    "parse_one": _parse_one,
    "now": lambda: _to_datetime("now").replace(second=0),
    "yesterday": lambda: _to_datetime("yesterday"),
    "yesterday_ds": lambda: _to_datetime("yesterday").date().isoformat(),
    "to_timestamp": lambda value: int(_to_datetime(value).timestamp() * 1000),
    "to_tstz": lambda value: _to_datetime(value).isoformat(" "),
    "to_datetime": _to_datetime,
    "to_date": lambda value: _to_datetime(value).date(),
    "to_ds": lambda value: _to_datetime(value).date().isoformat(),
    "to_ts": lambda value: _to_datetime(value).replace(tzinfo=None).isoformat(" "),
}


_UNSUPPORTED = "'{}' is a part of SQLMesh that is not supported here"


class _Module(ModuleType):
    def __call__(self, *_arguments: Any, **_keywords: Any) -> None:
        # An unknown name in lower case could be a module, until it is called.
        raise ImportError(_UNSUPPORTED.format(self.__name__))

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the package sqlmesh.core.model must not hide the decorator of that name.
        if not (isinstance(value, ModuleType) and name in vars(self)):
            super().__setattr__(name, value)


class SqlMeshShim(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """An import hook that serves every `sqlmesh` module from one table of names."""

    def __init__(self, registry: Registry) -> None:
        self._names = _NAMES | {"macro": registry.macro, "model": registry.model, "signal": registry.signal}

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top, *rest = fullname.split(".")
        if top != "sqlmesh":
            return None
        if rest and not rest[-1].islower():
            raise ImportError(_UNSUPPORTED.format(rest[-1]))
        return importlib.util.spec_from_loader(fullname, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._names)
