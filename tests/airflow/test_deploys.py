"""Merging to git is the deploy."""

import threading
import time
from contextlib import contextmanager

from tests.airflow.site import day, on_real_airflow

pytestmark = on_real_airflow

SALES = """
    MODEL (name shop.sales, kind INCREMENTAL_BY_TIME_RANGE (time_column day), audits (not_null(columns := (amount))));
    SELECT day, {amount} AS amount FROM raw.sales WHERE day BETWEEN @start_date AND @end_date
"""
DOUBLED = """
    MODEL (name shop.doubled, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
    SELECT day, amount * 2 AS amount FROM shop.sales WHERE day BETWEEN @start_date AND @end_date
"""
# The days that both views have, and the amounts in each.
SNAPSHOT = """
    SELECT COUNT(*), LIST(DISTINCT sales.amount), LIST(DISTINCT doubled.amount)
    FROM shop.sales JOIN shop.doubled USING (day)
"""


@contextmanager
def reading(site):
    seen, stop = [], threading.Event()

    def read():
        while not stop.is_set():
            try:
                seen.append(site.sql(SNAPSHOT)[0])
            except Exception as error:
                seen.append(error)
            time.sleep(0.3)

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def test_deploys(airflow, new_site):
    site = new_site("deploys")
    site.write({"models/sales.sql": SALES.format(amount="amount"), "models/doubled.sql": DOUBLED})
    site.sql(f"""
        CREATE SCHEMA raw;
        CREATE TABLE raw.sales AS SELECT DATE '{day(0)}' - n::INT AS day, 10 AS amount FROM range(1, 9) AS days(n)
    """)
    site.deploy("schedule=None")
    airflow.unpause(site.dag_id)

    def run_on(ago, **conf):
        return site.trigger(None if ago is None else f"{day(ago)}T06:00:00Z", **conf)

    old, outcome = run_on(4)
    assert outcome.state == "success"

    with reading(site) as seen:
        site.write({"models/sales.sql": SALES.format(amount="amount + 1")})
        assert run_on(3)[1].state == "success"
        assert site.sql(SNAPSHOT) == [(5, [11], [22])]

        # A change that fails its audit is not published, and prod gets its new day all the same.
        site.write({"models/sales.sql": SALES.format(amount="NULLIF(amount, 10)")})
        assert run_on(2)[1].tasks("failed") == ["report", "shop.sales-audits"]
        assert site.sql(SNAPSHOT) == [(6, [11], [22])]
    assert len(seen) > 10
    assert [one for one in seen if one not in ((4, [10], [20]), (5, [11], [22]), (6, [11], [22]))] == []
    assert site.wait_for_post("apply_failure")["failures"][0]["audit"] == "not_null"

    # Clearing a run from before the deploys brings no old files back.
    airflow.clear(old, "shop.sales")
    assert airflow.wait_for_run(old).state == "success"
    assert site.sql(SNAPSHOT) == [(6, [11], [22])]

    # A deploy over a source whose old days have expired is held until it is accepted.
    site.sql(f"DELETE FROM raw.sales WHERE day < '{day(6)}'")
    site.write({"models/sales.sql": SALES.format(amount="amount + 2")})
    held, outcome = run_on(1)
    assert outcome.tasks("failed") == ["report", "shop.sales"]
    assert f"would empty {day(8)} to {day(7)}" in airflow.log(held, "shop.sales")
    assert site.sql(SNAPSHOT) == [(7, [11], [22])]
    assert run_on(None, accept=["shop.sales"])[1].state == "success"
    assert site.sql(SNAPSHOT) == [(6, [12], [24])]


def test_single_mode_in_dev_and_without_auto_apply(airflow, new_site):
    from airflow_provider_mesh.cli import main

    site = new_site("single")
    site.write({"models/one.sql": "SELECT 1 AS n"})
    assert main(["-p", str(site.root), "plan", "--auto-apply"]) == 0
    site.write({"models/one.sql": "SELECT 2 AS n"})
    site.deploy(
        source="""
        from airflow_provider_mesh import MeshDag

        prod = MeshDag("single", "single", mode="single", auto_apply=False)
        dev = MeshDag("single_dev", "single", mode="single", environment="dev")
        """
    )
    run = site.first_run()
    airflow.unpause("single_dev")
    in_dev = airflow.wait_for_run(airflow.wait_for_scheduled_run("single_dev"))
    assert in_dev.states == {"run": "success", "assets": "skipped"}
    assert airflow.wait_for_run(run).state == "success"
    assert "Drift" in airflow.log(run, "run")
    assert site.sql("SELECT (FROM models.one), (FROM models__dev.one)") == [(1, 2)]
