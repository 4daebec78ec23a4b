"""Two Celery workers. The last test takes one of them away."""

import pytest
from playwright.sync_api import expect

from tests.airflow.browser import visitors_of
from tests.airflow.site import day

pytestmark = pytest.mark.xdist_group("workers")

DAG = """
from datetime import timedelta
from airflow_provider_mesh import MeshDag

retries = {{"retries": {retries}, "retry_delay": timedelta(0)}}
dag = MeshDag("{name}", "{name}", schedule=None, conn_id={conn_id!r}, operator_args=retries)
for task in dag.tasks:
    task.queue = {queues!r}.get(task.task_id, "{queue}")
"""


def deploy(cluster, name, query, *, kind="FULL", conn_id="warehouse", queue="default", retries=0, **queues):
    """A project with the one model `<name>.m`. `queues` moves single tasks."""
    is_new = not (cluster.dags / name).exists()
    write_model(cluster.dags, name, query, kind)
    (cluster.dags / name / "config.yaml").write_text(f"model_defaults: {{start: {day(3)}}}")
    cluster.add_dag(name, DAG.format(name=name, conn_id=conn_id, queue=queue, queues=queues, retries=retries))
    cluster.unpause(name) if is_new else cluster.reparse(name)
    cluster.ship()


def write_model(dags, name, query, kind="FULL"):
    (dags / name / "models").mkdir(parents=True, exist_ok=True)
    (dags / name / "models/m.sql").write_text(f"MODEL (name {name}.m, kind {kind});\n{query}")


def finished(cluster, name):
    run = cluster.trigger(name)
    return run, cluster.wait_for_run(run)


@pytest.fixture
def warehouse(cluster, postgres):
    with postgres.connect("cluster") as connection:
        yield connection


def test_a_worker_builds_the_version_that_was_planned_whatever_its_own_files_say(cluster, warehouse):
    deploy(cluster, "skew", "SELECT 1 AS version", queue="west", plan="east")
    for planned, on_west in ((1, 2), (3, 2)):
        write_model(cluster.dags_of("east"), "skew", f"SELECT {planned} AS version")
        write_model(cluster.dags_of("west"), "skew", f"SELECT {on_west} AS version")
        run, outcome = finished(cluster, "skew")
        assert outcome.state == "success", outcome
        assert [cluster.host_of(run, task) for task in ("plan", "skew.m", "promote")] == ["east", "west", "west"]
        assert warehouse.execute("SELECT version FROM skew.m").fetchall() == [(planned,)]


def test_a_duckdb_file_is_not_silently_started_again_on_another_machine(cluster):
    deploy(cluster, "file", "SELECT 1 AS id", conn_id=None, queue="west", plan="east")
    run, outcome = finished(cluster, "file")
    assert (outcome.states["plan"], outcome.states["file.m"]) == ("success", "failed")
    assert "cannot share a DuckDB file" in cluster.log_on("west", run, "file.m")

    deploy(cluster, "file", "SELECT 1 AS id", conn_id=None, queue="east")
    cluster.rename("east", "east-restarted")
    run, outcome = finished(cluster, "file")
    assert (outcome.state, cluster.host_of(run, "plan")) == ("success", "east-restarted")
    cluster.rename("east", "east")

    deploy(cluster, "file", "SELECT 1 AS id", conn_id=None, queue="west")
    run, outcome = finished(cluster, "file")
    assert (outcome.state, outcome.states["plan"]) == ("failed", "failed")
    assert "on west is not the file that the last run used on east-restarted" in cluster.log_on("west", run, "plan")


def test_the_models_page_shows_what_a_worker_held_and_its_buttons_mend_it(cluster, warehouse):
    def amounts():
        return [amount for (amount,) in warehouse.execute("SELECT amount FROM till.m ORDER BY day")]

    def press(verb):
        return cluster.wait_for_run(page.confirm(verb, "till")).state

    warehouse.execute(
        f"CREATE TABLE public.feed AS SELECT DATE '{day(0)}' - n AS day, 10 AS amount FROM generate_series(1, 3) n"
    )
    query = "SELECT day, amount FROM public.feed WHERE day BETWEEN @start_date AND @end_date -- In euros"
    kind = "INCREMENTAL_BY_TIME_RANGE (time_column day), audits (accepted_range(column := amount, min_v := 0))"
    deploy(cluster, "till", query, kind=kind, queue="west", plan="east")
    assert finished(cluster, "till")[1].state == "success"

    with visitors_of(cluster) as visitors:
        page = visitors.models_page("admin", "till", "till.m")
        expect(page.section("SQL").locator("pre")).to_have_text(query)
        warehouse.execute("UPDATE feed SET amount = -1")
        page.ask_for_backfill(day(2), day(2))
        expect(page.dialog.locator("td")).to_have_text(["till.m", str(day(2))])
        assert (press("Recompute"), amounts()) == ("failed", [10, 10, 10])

        page.button("Accept").click()
        expect(page.dialog.locator(".finding")).to_have_text(f"accepted_range found 1 bad row {day(2)}")
        assert (press("Publish"), amounts()) == ("success", [10, -1, 10])
        expect(page.section("Audits")).to_contain_text("admin accepted 1 bad row")

        warehouse.execute("UPDATE feed SET amount = 20")
        page.button("Run now").click()
        assert (press("Run"), amounts()) == ("success", [10, -1, 20])
        expect(page.fact("It wrote")).to_have_text(f"1 row {day(1)}")


def test_losing_a_worker_in_mid_batch_costs_only_a_retry(cluster, warehouse):
    # The second batch stops after its rows are written, for as long as this test holds the lock.
    pause = f"DELETE FROM @this_model WHERE pg_advisory_xact_lock((day = '{day(2)}')::INT)::TEXT = 'never'"
    query = f"SELECT @start_date::DATE AS day; {pause}"
    deploy(cluster, "loss", query, kind="INCREMENTAL_UNMANAGED (batch_size 1)", retries=2)
    warehouse.execute("SELECT pg_advisory_lock(1)")
    run = cluster.trigger("loss", logical_date=f"{day(0)}T00:00:00Z")
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted"
    cluster.wait_until(lambda: warehouse.execute(waiting).fetchall(), "the second batch")
    cluster.lose(lost := cluster.host_of(run, "loss.m"))
    warehouse.execute("SELECT pg_advisory_unlock(1)")

    outcome = cluster.wait_for_run(run)
    assert (outcome.state, outcome.tries["loss.m"]) == ("success", 2)
    assert cluster.host_of(run, "loss.m") != lost
    assert warehouse.execute("SELECT day FROM loss.m ORDER BY day").fetchall() == [(day(3),), (day(2),), (day(1),)]
