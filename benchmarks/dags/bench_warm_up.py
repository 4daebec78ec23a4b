"""An Airflow DAG that takes the cost of a new stack's first tasks."""

from airflow.sdk import DAG, BaseOperator, Context


class WarmUp(BaseOperator):
    def execute(self, context: Context) -> None:
        pass


WORKERS = 32

with DAG("bench_warm_up", max_active_tasks=WORKERS):
    for number in range(WORKERS):
        WarmUp(task_id=f"task{number}")
