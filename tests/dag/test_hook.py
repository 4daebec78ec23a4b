"""Where `MeshHook` keeps a project's DuckDB file, and what it has Airflow hide."""

import duckdb
import pytest

from tests.conformance.player import Player
from tests.project.support import write

CONFIG = "gateways: {local: {connection: {type: duckdb, database: data.duckdb}}}\n"
FIRST, SECOND = "1a" * 20, "2b" * 20


@pytest.mark.parametrize(
    "folder, setting, name",
    [
        pytest.param("", "", "analytics", id="at the repository's root it goes by the bundle's name"),
        pytest.param("dags/shop", "", "shop", id="further down it goes by its folder's"),
        pytest.param("", "project: sales", "sales", id="the config's name comes first"),
    ],
)
def test_every_checkout_of_a_git_bundle_uses_one_file_in_airflows_home(in_airflow, tmp_path, folder, setting, name):
    bundles = tmp_path / "bundles"
    checkouts = [f"versions/{FIRST}", f"versions/{SECOND}", "tracking_repo"]
    projects = [bundles / "analytics" / checkout / folder for checkout in checkouts]
    for project in projects:
        write(project, {"config.yaml": CONFIG + setting})
    in_airflow(
        f"""
        from airflow_provider_mesh.hooks.mesh import MeshHook

        for number, project in enumerate({[str(project) for project in projects]}):
            MeshHook(project).get_records("CREATE TABLE IF NOT EXISTS visits (number INT)")
            MeshHook(project).get_records("INSERT INTO visits VALUES (?)", [number])
        """,
        AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH=str(bundles),
    )
    file = tmp_path / "home" / "mesh" / name / "data.duckdb"
    assert list(tmp_path.rglob("*.duckdb")) == [file]
    with duckdb.connect(file) as warehouse:
        assert warehouse.sql("FROM visits ORDER BY number").fetchall() == [(0,), (1,), (2,)]


def test_git_syncs_worktrees_share_their_files_with_the_one_that_0_1_0_left(in_airflow, tmp_path):
    config = "default_connection: {catalogs: {data: data.duckdb, written: written.duckdb, shipped: shipped.duckdb}}"
    projects = [write(tmp_path / "dags/.worktrees" / commit, {"config.yaml": config}) for commit in (FIRST, SECOND)]
    for project in projects:
        Player(project).sql(f"CREATE TABLE t AS SELECT '{project.name}' AS commit", "shipped.duckdb")
    (left := tmp_path / "home/mesh" / FIRST).mkdir(parents=True)
    Player(left).sql("CREATE TABLE t AS SELECT 'stored' AS word", "data.duckdb")
    in_airflow(
        f"""
        from airflow_provider_mesh.hooks.mesh import MeshHook

        for project in {[str(project) for project in projects]}:
            MeshHook(project).get_records("CREATE TABLE IF NOT EXISTS written.t (word TEXT, commit TEXT)")
            MeshHook(project).get_records("INSERT INTO written.t FROM data.t AS a, shipped.t AS b")
        """
    )
    Player(tmp_path / "home/mesh/dags").query(
        "FROM t", [["stored", FIRST], ["stored", SECOND]], database="written.duckdb"
    )


def test_a_duckdb_connection_without_a_lock_names_the_connection_that_holds_one(in_airflow, tmp_path):
    printed = in_airflow(
        f"""
        from airflow_provider_mesh.hooks.mesh import MeshHook

        print(MeshHook({str(tmp_path)!r}, conn_id="lake").config.lock_holder.catalog)
        """,
        AIRFLOW_CONN_LAKE='{"conn_type": "duckdb", "host": "md:shop", "extra": {"state_conn_id": "locks"}}',
        AIRFLOW_CONN_LOCKS='{"conn_type": "postgres", "host": "127.0.0.1", "schema": "locks"}',
    )
    assert printed == "locks"


def test_airflow_masks_a_password_once_the_hook_has_loaded_the_config(in_airflow, tmp_path):
    connection = "{type: postgres, host: localhost, database: shop, user: mesh, password: plum-kettle-42}"
    write(tmp_path / "shop", {"config.yaml": f"gateways: {{main: {{connection: {connection}}}}}"})
    printed = in_airflow(
        f"""
        from airflow.providers.common.compat.sdk import redact

        from airflow_provider_mesh.hooks.mesh import MeshHook

        print(redact("before: plum-kettle-42"))
        MeshHook({str(tmp_path / "shop")!r}).config
        print(redact("after: plum-kettle-42"))
        """
    )
    assert printed.splitlines() == ["before: plum-kettle-42", "after: ***"]
