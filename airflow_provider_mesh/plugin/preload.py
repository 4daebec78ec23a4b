"""Loads the engine once in a process that forks tasks, so that no task has to.

Importing it costs more than building a small model does.
"""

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
    "sqlglot.dialects.duckdb",
)


@hookimpl
def on_starting(component: object) -> None:
    job = getattr(component, "job_type", None)
    forks_tasks = job == "SchedulerJob" and "LocalExecutor" in (conf.get("core", "executor") or "")
    for module in _FOR_TASKS if forks_tasks else _FOR_PARSING if job == "DagProcessorJob" else ():
        import_module(module)
