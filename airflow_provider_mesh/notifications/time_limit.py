"""How long a callback may spend on sending before Airflow would end its process."""

from airflow_provider_mesh.compat import conf

# The rest is for reading the config, for saving what did not arrive, and for the user's own callbacks.
_SHARE = 0.6


def sending_time() -> float:
    """Returns the seconds for sending, in a task's callback or in a DAG's: 12 on Airflow's defaults."""
    after_task = conf.getfloat("core", "task_success_overtime", fallback=20)
    in_dag_processor = conf.getfloat("dag_processor", "dag_file_processor_timeout", fallback=50)
    return _SHARE * float(min(after_task, in_dag_processor))
