"""A real Airflow that takes its DAGs from a git repository, with the project at the top."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.airflow.stack import Stack
from tests.conformance.player import Player
from tests.postgres.player import PostgresPlayer

pytestmark = pytest.mark.xdist_group("git bundle")

DAGS = """
from airflow_provider_mesh import MeshDag

shared = {"schedule": None, "is_paused_upon_creation": False, "description": "COMMIT"}
on_file = MeshDag("on_file", ".", **shared)
on_server = MeshDag("on_server", ".", conn_id="warehouse", mode="single", disable_bundle_versioning=False, **shared)
"""
DAYS = """
MODEL (
  name shop.days,
  kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1, forward_only true),
  start '2024-01-01',
  end 'LAST'
);
SELECT @start_date AS day, @release() AS built_by
"""
MACRO = "from sqlmesh import macro\nfrom lib.about import NAME\n@macro()\ndef release(evaluator): return repr(NAME)"


def recent_git():
    """GitPython calls `git config list`, which Debian 12's git lacks. `make test-distributed` installs a later one."""
    for git in filter(None, (shutil.which("git", path=folder) for folder in os.get_exec_path())):
        version = re.findall(r"\d+", subprocess.check_output([git, "--version"], text=True))
        if [*map(int, version)] >= [2, 46]:
            return git
    pytest.fail("There is no git 2.46 or later on the PATH. Run: make test-distributed")


def commit(project, name, last_day):
    files = {"dags.py": DAGS.replace("COMMIT", name), "models/days.sql": DAYS.replace("LAST", last_day)}
    project.write(files | {"macros/release.py": MACRO, "lib/about.py": f"NAME = {name!r}"})
    author = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    for command in (["init", "--initial-branch=main"], ["add", "."], [*author, "commit", "--message", name]):
        subprocess.run(["git", *command], cwd=project.folder, check=True, capture_output=True)


def run_both(airflow, name):
    """Runs both DAGs once that commit is parsed, and returns the run of the one whose tasks get versioned checkouts."""

    def is_parsed():
        return [dag["description"] for dag in airflow.api("GET", "dags")["dags"]] == [name] * 2

    airflow.wait_until(is_parsed, f"the {name} commit to be parsed", timeout=90)
    runs = [airflow.trigger(dag_id) for dag_id in ("on_file", "on_server")]
    for run, first_task in zip(runs, ("plan", "run"), strict=True):
        assert airflow.wait_for_run(run).state == "success", airflow.log(run, first_task)
        assert list(airflow.asset_events(run)) == ["mesh://analytics/prod/shop.days"]
    return runs[1]


def test_a_project_keeps_its_name_state_file_and_assets_across_two_commits(postgres, tmp_path):
    server, repository = PostgresPlayer(tmp_path / "unused", postgres), Player(tmp_path / "repository")
    commit(repository, "first", "2024-01-02")
    source = {"repo_url": str(repository.folder), "tracking_ref": "main", "refresh_interval": 1}
    bundle = {"name": "analytics", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": source}
    login = {"host": "127.0.0.1", "port": postgres.port, "login": "mesh", "password": server.env["PG_PASSWORD"]}
    settings = {
        "GIT_PYTHON_GIT_EXECUTABLE": recent_git(),
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([bundle]),
        "AIRFLOW_CONN_WAREHOUSE": json.dumps({"conn_type": "postgres", "schema": server.database, **login}),
    }
    with Stack(tmp_path, settings) as airflow:
        runs = [run_both(airflow, "first")]
        commit(repository, "second", "2024-01-03")
        runs.append(run_both(airflow, "second"))
        commits = {airflow.api("GET", run.path)["bundle_version"] for run in runs}

    assert {path.name for path in (airflow.home / "bundles/analytics/versions").iterdir()} == commits
    assert len(commits) == 2
    assert list(tmp_path.rglob("*.duckdb")) == [airflow.home / "mesh/analytics/warehouse.duckdb"]
    # With a new state, the second commit would have built every day.
    rows = [["2024-01-01", "first"], ["2024-01-02", "first"], ["2024-01-03", "second"]]
    for warehouse in (server, Player(airflow.home / "mesh/analytics")):
        warehouse.query("SELECT * FROM shop.days", rows)
    server.query("SELECT DISTINCT project FROM mesh.versions", [["analytics"]])
