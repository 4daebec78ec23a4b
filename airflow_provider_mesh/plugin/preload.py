"""Loads the engine once in a process that forks tasks, so that no task has to.

Importing it costs more than building a small model does.
"""

import sys
from importlib import import_module

from airflow.listeners import hookimpl

from airflow_provider_mesh.compat import conf

_FOR_PARSING = ("airflow_provider_mesh.dag_factory",)
_FOR_TASKS = (
    *_FOR_PARSING,
    "airflow_provider_mesh.run_request",
    "airflow_provider_mesh.bulletin",
    "airflow_provider_mesh.core.planning.plan",
    "airflow_provider_mesh.core.execution.carry_out",
    "airflow_provider_mesh.core.inspection.overview",
    "airflow_provider_mesh.core.warehouse.duckdb",
    "airflow_provider_mesh.assets",
    "airflow_provider_mesh.core.execution.janitor",
    "airflow_provider_mesh.core.planning.summary",
)


@hookimpl
def on_starting(component: object) -> None:
    # The component does not know yet what kind of job it is.
    command = sys.argv[1:2] if hasattr(component, "job_type") else []
    forks_tasks = command == ["scheduler"] and "LocalExecutor" in (conf.get("core", "executor") or "")
    for module in _FOR_TASKS if forks_tasks else _FOR_PARSING if command == ["dag-processor"] else ():
        import_module(module)
