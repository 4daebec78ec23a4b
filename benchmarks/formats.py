"""Writes the project as each tool reads it. Its warehouse lies beside its folder."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import yaml

from benchmarks.project import COLUMNS, SCHEMA, SOURCE, STATUSES, Model, Project, day
from benchmarks.warehouse import WAREHOUSE

_MESH_KINDS = {
    "time": "INCREMENTAL_BY_TIME_RANGE (time_column event_date)",
    "key": "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)",
    "table": "FULL",
    "view": "VIEW",
}
_MESH_AUDITS = (
    "not_null(columns := (id))",
    "unique_values(columns := (id))",
    f"accepted_values(column := status, is_in := {STATUSES})",
    "accepted_range(column := amount, min_v := 1, max_v := 10000)",
    "number_of_rows(threshold := 1)",
)
_DBT_KINDS = {
    "time": "materialized='incremental', incremental_strategy='delete+insert', unique_key='event_date'",
    "key": "materialized='incremental', incremental_strategy='delete+insert', unique_key='id'",
    "table": "materialized='table'",
    "view": "materialized='view'",
}
_DBT_TESTS = [
    {"name": "id", "data_tests": ["not_null", "unique"]},
    {"name": "status", "data_tests": [{"accepted_values": {"arguments": {"values": list(STATUSES)}}}]},
]


def mesh_config(connection: Mapping[str, object]) -> str:
    defaults = {"dialect": "duckdb", "start": str(day(0)), "cron": "@daily"}
    return yaml.safe_dump({"gateways": {"local": {"connection": connection}}, "model_defaults": defaults})


def write_mesh(project: Project, folder: Path) -> Path:
    """The same files serve this provider and SQLMesh."""
    root = folder / "project"
    _write(root / "config.yaml", mesh_config({"type": "duckdb", "database": str(folder / WAREHOUSE)}))
    _write(root / "external_models.yaml", yaml.safe_dump([{"name": SOURCE, "columns": COLUMNS}], sort_keys=False))
    for model in project.models:
        write_mesh_model(model, project.audits, root)
    return root


def write_mesh_model(model: Model, audits: int, root: Path) -> None:
    header = (
        f"MODEL (\n  name {SCHEMA}.{model.name},\n  kind {_MESH_KINDS[model.kind]},\n"
        f"  audits ({', '.join(_MESH_AUDITS[:audits])})\n);\n\n"
    )
    query = model.query(lambda name: f"{SCHEMA}.{name}", "@start_date", "@end_date")
    _write(root / "models" / f"{model.name}.sql", header + query)


def write_dbt(project: Project, folder: Path) -> Path:
    root = folder / "project"
    output = {"type": "duckdb", "path": str(folder / WAREHOUSE), "schema": SCHEMA, "threads": os.cpu_count()}
    _write(root / "profiles.yml", yaml.safe_dump({"bench": {"target": "prod", "outputs": {"prod": output}}}))
    _write(root / "dbt_project.yml", yaml.safe_dump({"name": "bench", "profile": "bench"}))
    # Not `vars`: a change to those makes dbt parse the whole project again.
    first, last = (f"'{{{{ env_var('{name}', '{day(0)}') }}}}'" for name in ("FIRST_DAY", "LAST_DAY"))
    for model in project.models:
        query = model.query(lambda name: f"{{{{ ref('{name}') }}}}", first, last)
        _write(root / "models" / f"{model.name}.sql", f"{{{{ config({_DBT_KINDS[model.kind]}) }}}}\n\n{query}")
    tests = [{"name": model.name, "columns": _DBT_TESTS} for model in project.models]
    _write(root / "models" / "schema.yml", json.dumps({"version": 2, "models": tests}, indent=1))
    return root


def write_shape(project: Project, folder: Path) -> Path:
    """Only which model reads which, for the DAG of empty tasks."""
    root = folder / "project"
    _write(root / "shape.json", json.dumps({model.name: model.parents for model in project.models}))
    return root


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        _write(root / path, text)


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
