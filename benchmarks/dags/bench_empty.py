"""An Airflow DAG of this provider's shape, whose tasks do nothing."""

import json
from pathlib import Path

from airflow.sdk import DAG, BaseOperator, Context


class Nothing(BaseOperator):
    """Not `EmptyOperator`, which the scheduler marks as done without running it."""

    def execute(self, context: Context) -> None:
        pass


shape = json.loads((Path(__file__).parents[1] / "empty/project/shape.json").read_text())

with DAG("bench_empty"):
    plan, promote = Nothing(task_id="plan"), Nothing(task_id="promote")
    audits: dict[str, Nothing] = {}
    for name, parents in shape.items():
        model, audits[name] = Nothing(task_id=name), Nothing(task_id=f"{name}-audits")
        model.set_upstream([audits[parent] for parent in parents] or plan)
        model.set_downstream(audits[name])
        promote.set_upstream([model, audits[name]])
    plan >> promote >> Nothing(task_id="report")
