"""Loads the engine once in a process that forks tasks, so that no task has to.

Importing it costs more than building a small model does.
"""

import multiprocessing
import sys
from collections.abc import Iterable
from importlib import import_module

from airflow.listeners import hookimpl

from airflow_provider_mesh.compat import conf

_FOR_PARSING = ("airflow_provider_mesh.dag_factory",)
_FOR_TASKS = (
    *_FOR_PARSING,
    "airflow_provider_mesh.dag.run_request",
    "airflow_provider_mesh.plugin.store",
    "airflow_provider_mesh.core.planning.plan",
    "airflow_provider_mesh.core.execution.run",
    "airflow_provider_mesh.plugin.view",
    "airflow_provider_mesh.core.warehouse.duckdb",
    "airflow_provider_mesh.dag.assets",
    "airflow_provider_mesh.core.execution.janitor",
    "airflow_provider_mesh.core.planning.summary",
)


@hookimpl
def on_starting(component: object) -> None:
    # The component does not know yet what kind of job it is.
    command = sys.argv[1:2] if hasattr(component, "job_type") else []
    if command == ["dag-processor"]:
        _load(_FOR_PARSING)
    elif command == ["scheduler"] and "LocalExecutor" in (conf.get("core", "executor") or ""):
        if multiprocessing.get_start_method() == "forkserver":
            # The default from Python 3.14 on. Workers then inherit from the fork server, not from the scheduler.
            multiprocessing.set_forkserver_preload(["__main__", *_configured_preloads(), *_FOR_TASKS])
        else:
            _load(_FOR_TASKS)


def _load(modules: Iterable[str]) -> None:
    for module in modules:
        import_module(module)


def _configured_preloads() -> list[str]:
    lists = (conf.get(section, "mp_forkserver_preload", fallback="") for section in ("scheduler", "core"))
    return next(filter(None, lists), "").replace(",", " ").split()
