"""The package as a user gets it."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from tests.project.support import write

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
DAG_FILE = 'from airflow_provider_mesh import MeshDag\n\ndag = MeshDag(dag_id="shop", project="shop")\n'


def test_installed_from_a_wheel_it_is_a_provider_and_runs_a_project(tmp_path):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    installed, dags = tmp_path / "installed", tmp_path / "home" / "dags"
    env = os.environ | {"AIRFLOW_HOME": str(dags.parent), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    run("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    run("-m", "zipfile", "--extract", *tmp_path.glob("*.whl"), installed)
    assert (installed / "airflow_provider_mesh/plugin/static/vendor/dagre.LICENSE").exists()
    env["PYTHONPATH"] = str(installed)
    assert run("-c", "import airflow_provider_mesh as package; print(package.__file__)").startswith(str(installed))

    run("-c", f"from airflow_provider_mesh.cli import main; main(['-p', {str(dags / 'shop')!r}, 'init', 'duckdb'])")
    (dags / "shop.py").write_text(DAG_FILE)
    assert "airflow-provider-mesh" in run("-m", "airflow", "providers", "list", "--output", "plain")
    run("-m", "airflow", "db", "migrate")
    run("-m", "airflow", "dags", "test", "shop", "2024-01-04")
    with duckdb.connect(dags / "shop" / "warehouse.duckdb") as warehouse:
        assert sorted(warehouse.sql("FROM example.item_totals").fetchall()) == [("cups", 4), ("kettle", 1), ("tea", 3)]


def test_a_read_only_project_keeps_its_warehouse_in_airflows_home(tmp_path):
    dags = tmp_path / "home" / "dags"
    write(dags, {"shop.py": DAG_FILE, "shop/seeds/a.csv": "n\n7\n", "shop/models/b.sql": "FROM 'seeds/a.csv'"})
    for path in [dags, *dags.rglob("*")]:
        path.chmod(0o555)
    before = set(dags.rglob("*"))
    # Root may write anywhere, until it gives up that right.
    unprivileged = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    env = os.environ | {"AIRFLOW_HOME": str(dags.parent), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    for arguments in (["db", "migrate"], ["dags", "test", "shop"]):
        command = [*unprivileged, sys.executable, "-m", "airflow", *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert set(dags.rglob("*")) == before
    with duckdb.connect(dags.parent / "mesh" / "shop" / "warehouse.duckdb") as warehouse:
        assert warehouse.sql("FROM models.b").fetchall() == [(7,)]
