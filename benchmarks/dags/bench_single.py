"""This provider's Airflow DAG, as one task."""

from datetime import UTC, datetime

from airflow_provider_mesh import MeshDag

dag = MeshDag(
    dag_id="bench_single",
    project="../single/project",
    mode="single",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    end_date=datetime(2024, 2, 1, tzinfo=UTC),
)
