"""Cosmos's Airflow DAG at its fastest: one `dbt build`, which sensors watch."""

from datetime import UTC, datetime
from pathlib import Path

from airflow.timetables.interval import CronDataIntervalTimetable
from cosmos import DbtDag, ExecutionConfig, ExecutionMode, LoadMode, ProfileConfig, ProjectConfig, RenderConfig
from cosmos.constants import InvocationMode

ROOT = Path(__file__).parents[1] / "watcher/project"
WINDOW = {"FIRST_DAY": "{{ data_interval_start | ds }}", "LAST_DAY": "{{ macros.ds_add(data_interval_end | ds, -1) }}"}

dag = DbtDag(
    dag_id="bench_watcher",
    project_config=ProjectConfig(
        ROOT, manifest_path=ROOT / "target/manifest.json", env_vars=WINDOW, install_dbt_deps=False
    ),
    profile_config=ProfileConfig(profile_name="bench", target_name="prod", profiles_yml_filepath=ROOT / "profiles.yml"),
    execution_config=ExecutionConfig(execution_mode=ExecutionMode.WATCHER, invocation_mode=InvocationMode.DBT_RUNNER),
    render_config=RenderConfig(load_method=LoadMode.DBT_MANIFEST, emit_datasets=False),
    operator_args={"deferrable": False, "poke_interval": 1},
    schedule=CronDataIntervalTimetable("@daily", "UTC"),
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    end_date=datetime(2024, 2, 1, tzinfo=UTC),
)
