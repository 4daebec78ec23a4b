"""Loads the engine once in a process that forks tasks, so that no task has to.

Importing it costs more than building a small model does.
"""

import multiprocessing
from collections.abc import Iterable
from importlib import import_module

from airflow.listeners import hookimpl

from airflow_provider_mesh.compat import conf, job_command

_FOR_PARSING = ("airflow_provider_mesh.dag_factory",)
_FOR_TASKS = (*_FOR_PARSING, "airflow_provider_mesh.core.api", "airflow_provider_mesh.core.warehouse.duckdb.warehouse")


@hookimpl
def on_starting(component: object) -> None:
    """Loads what the job that is starting will need."""
    command = job_command(component)
    if command == "dag-processor":
        _load(_FOR_PARSING)
    elif command == "scheduler" and "LocalExecutor" in (conf.get("core", "executor") or ""):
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
