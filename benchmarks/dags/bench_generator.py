"""sqlmesh-dag-generator's Airflow DAG, without the steps that it can do without."""

from pathlib import Path

from airflow.sdk import DAG
from sqlmesh_dag_generator import SQLMeshDAGGenerator

# The pool has one slot. With more, its tasks fail on the DuckDB file's lock.
with DAG("bench_generator", default_args={"pool": "duckdb"}) as dag:
    SQLMeshDAGGenerator(
        sqlmesh_project_path=str(Path(__file__).parents[1] / "generator/project"),
        auto_replan_on_change=False,
        include_source_tables=False,
        no_auto_upstream=True,
        pool="duckdb",
    ).create_tasks_in_dag(dag)
