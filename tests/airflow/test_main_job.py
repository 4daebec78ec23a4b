"""A folder of SQL under a real scheduler, DAG processor and API server."""

import time

from tests.airflow.site import day, on_real_airflow

pytestmark = on_real_airflow

MODELS = {
    "models/sales.sql": """
        MODEL (
          name shop.sales,
          kind INCREMENTAL_BY_TIME_RANGE (time_column day, lookback 2),
          audits (accepted_range(column := amount, min_v := 0))
        );
        SELECT day, amount FROM raw.sales WHERE day BETWEEN @start_date AND @end_date
    """,
    "models/daily.sql": """
        MODEL (name shop.daily, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
        SELECT day, SUM(amount)::INT AS total FROM shop.sales WHERE day BETWEEN @start_date AND @end_date GROUP BY day
    """,
    "models/visits.sql": """
        MODEL (name shop.visits, kind FULL, audits (number_of_rows_non_blocking(threshold := 0)));
        SELECT id FROM raw.visits
    """,
}
SOURCES = f"""
    CREATE SCHEMA raw;
    CREATE TABLE raw.sales AS SELECT DATE '{day(0)}' - n::INT AS day, 10 AS amount FROM range(1, 9) AS days(n);
    CREATE TABLE raw.visits (id INT);
"""


def totals(site):
    """By how many days ago."""
    return {(day(0) - date).days: total for date, total in site.sql("SELECT day, total FROM shop.daily")}


def test_the_main_job(airflow, new_site):
    site = new_site("main_job")
    site.configure(mailed="audit_failure")
    site.write(MODELS)
    site.sql(SOURCES)
    site.deploy()

    # The first run builds history. It waits behind a reader from outside, and fails no try (F25).
    with site.connect(read_only=True):
        first = site.first_run()
        airflow.wait_until(lambda: airflow.outcome(first).states["plan"] == "running", "plan to start")
        time.sleep(2)
    outcome = airflow.wait_for_run(first)
    assert (outcome.state, set(outcome.states.values()), set(outcome.tries.values())) == ("success", {"success"}, {1})
    assert totals(site) == dict.fromkeys(range(1, 9), 10)
    log = airflow.log(first, "shop.sales")
    assert f"{day(8)} to {day(1)}" in log
    assert "INSERT INTO" in log
    assert "8 rows" in log
    site.wait_for_post("run_end")
    assert [len(site.posts(event)) for event in ("run_start", "apply_start", "apply_end")] == [1, 1, 1]

    # A late row inside the lookback arrives, downstream too. One outside it does not.
    site.sql(f"INSERT INTO raw.sales VALUES ('{day(3)}', 1), ('{day(6)}', 2)")
    assert site.trigger()[1].state == "success"
    assert totals(site) == dict.fromkeys(range(1, 9), 10) | {3: 11}

    # A backfill fixes that one in one run, and leaves the days around its window alone.
    site.sql(f"INSERT INTO raw.sales VALUES ('{day(8)}', 4)")
    [backfill] = airflow.backfill(site.dag_id, f"{day(7)}T00:00:00Z", f"{day(6)}T00:00:00Z")
    assert airflow.wait_for_run(backfill).state == "success"
    assert totals(site) == dict.fromkeys(range(1, 9), 10) | {3: 11, 6: 12}

    # So does the trigger form, for the models that it names. The others are skipped.
    _, outcome = site.trigger(start=str(day(8)), end=str(day(8)), select="shop.sales")
    assert outcome.tasks("skipped") == ["shop.visits", "shop.visits-audits"]
    good = dict.fromkeys(range(1, 9), 10) | {3: 11, 6: 12, 8: 14}
    assert totals(site) == good

    # A bad batch turns the sensor red, stays out of prod, and blocks only its descendants (F16).
    site.sql(f"INSERT INTO raw.sales VALUES ('{day(1)}', -5); INSERT INTO raw.visits VALUES (1)")
    bad, outcome = site.trigger()
    assert outcome.state == "failed"
    assert outcome.tasks("failed") == ["report", "shop.sales-audits"]
    assert outcome.tasks("upstream_failed") == ["shop.daily"]
    assert site.sql("SELECT MIN(amount) FROM shop.sales") == [(1,)]
    assert site.sql("FROM shop.visits") == [(1,)]
    assert totals(site) == good
    assert site.wait_for_post("run_failure")["failures"][0]["blocked"] == ["shop.daily"]
    # The first mail told of the empty table under a non-blocking audit, once for all those runs (F19).
    assert "number_of_rows" in site.wait_for_mail(1)
    mail = site.wait_for_mail(2)
    for part in ("accepted_range", "shop.sales", "1 bad row", "SELECT", "/tasks/shop.sales-audits"):
        assert part in mail

    # Clearing the sensor after the fix heals it.
    site.sql("UPDATE raw.sales SET amount = 5 WHERE amount = -5")
    airflow.clear(bad, "shop.sales-audits")
    assert airflow.wait_for_run(bad).state == "success"
    assert totals(site) == good | {1: 15}
    assert len(site.mailbox.messages) == len(site.posts("audit_failure")) == 2
    assert len(site.posts("run_failure")) == 1

    # Clearing a model recomputes its share of that run, and no more.
    site.sql(f"INSERT INTO raw.sales VALUES ('{day(2)}', 100), ('{day(5)}', 100)")
    airflow.clear(bad, "shop.sales")
    assert airflow.wait_for_run(bad).state == "success"
    assert totals(site) == good | {1: 15, 2: 110}

    # The trigger form releases a held batch.
    site.sql(f"INSERT INTO raw.sales VALUES ('{day(1)}', -7)")
    assert site.trigger()[1].state == "failed"
    assert site.trigger(accept="shop.sales")[1].state == "success"
    assert totals(site)[1] == 8


def test_a_broken_file_is_one_red_task_and_a_sensor_may_wait_for_late_data(airflow, new_site):
    site = new_site("broken_and_waiting")
    site.write(
        {
            "models/broken.sql": "MODEL (name shop.broken, kind FULL);\nSELECT (1",
            "models/reader.sql": "MODEL (name shop.reader, kind FULL); SELECT * FROM shop.broken",
            "models/hourly.sql": """
                MODEL (name shop.hourly, kind FULL, cron '@hourly', audits (number_of_rows(threshold := 0)));
                SELECT id FROM raw.visits
            """,
            "models/monthly.sql": """
                MODEL (name shop."月 total", kind FULL, cron '@monthly');
                SELECT COUNT(*) AS n FROM shop.hourly
            """,
        }
    )
    site.sql(SOURCES)
    site.deploy("operator_args={'timeout': 300, 'poke_interval': 2}")
    run = site.first_run()
    assert site.wait_for_post("audit_failure")["failures"][0]["subject"] == "shop.hourly"
    site.sql("INSERT INTO raw.visits VALUES (1)")
    outcome = airflow.wait_for_run(run)
    assert (outcome.tasks("failed"), outcome.tasks("upstream_failed")) == (["report", "shop.broken"], ["shop.reader"])
    assert "models/broken.sql:2" in airflow.log(run, "shop.broken")
    assert site.sql('FROM shop."月 total"') == [(1,)]
    assert len(site.posts("audit_failure")) == 1


def test_a_task_group_in_a_host_dag(airflow, new_site):
    site = new_site("host")
    site.write(MODELS)
    site.sql(SOURCES)
    site.deploy(
        source="""
        import sys
        from pathlib import Path

        from airflow.sdk import DAG, task

        from airflow_provider_mesh import MeshTaskGroup
        from airflow_provider_mesh.compat import AirflowSkipException
        from airflow_provider_mesh.hooks.mesh import MeshHook

        with DAG("host", schedule="@daily", default_args={"owner": "host-team"}):

            @task
            def load(dag_run=None):
                assert "airflow_provider_mesh.core.execution.build" in sys.modules, "the scheduler loads it for all"
                assert not dag_run.conf.get("fails")
                if dag_run.conf.get("nothing_new"):
                    raise AirflowSkipException

            @task
            def export():
                hook = MeshHook(Path(__file__).parent / "host")
                return hook.get_records("SELECT SUM(total)::INT FROM shop.daily")[0][0]

            load() >> MeshTaskGroup(project="host", select="+shop.daily", group_by_schema=True) >> export()
        """
    )
    airflow.unpause(site.dag_id)
    run, outcome = site.trigger()
    assert outcome.state == "success"
    assert airflow.xcom(run, "export") == 80

    _, outcome = site.trigger(nothing_new=True)
    assert set(outcome.states.values()) == {"skipped"}
    assert "mesh.shop.sales-audits" in outcome.states

    assert site.trigger(fails=True)[1].state == "failed"
    assert "as load failed" in site.wait_for_post("run_failure")["message"]

    # A plain cron's backfill is one run a tick, each with an empty interval. The days named are included.
    site.sql("UPDATE raw.sales SET amount = 11")
    for run in airflow.backfill(site.dag_id, f"{day(6)}T00:00:00Z", f"{day(5)}T00:00:00Z"):
        assert airflow.wait_for_run(run).state == "success"
    assert totals(site) == dict.fromkeys(range(1, 9), 10) | {5: 11, 6: 11, 7: 11}
