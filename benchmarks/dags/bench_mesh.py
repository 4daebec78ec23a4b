"""This provider's Airflow DAG, with a task for each model."""

from datetime import UTC, datetime

from airflow_provider_mesh import MeshDag

dag = MeshDag(
    dag_id="bench_mesh",
    project="../mesh/project",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    end_date=datetime(2024, 2, 1, tzinfo=UTC),
)
