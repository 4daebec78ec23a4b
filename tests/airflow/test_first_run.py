"""The shortest way through a real Airflow. `make test-lowest` takes it on the oldest that is supported."""

from tests.airflow.site import day, on_real_airflow

pytestmark = on_real_airflow

MODELS = {
    "models/sales.sql": """
        MODEL (
          name shop.sales,
          kind INCREMENTAL_BY_TIME_RANGE (time_column day),
          audits (accepted_range(column := amount, min_v := 0))
        );
        SELECT day, amount FROM raw.sales WHERE day BETWEEN @start_date AND @end_date
    """,
    "models/total.sql": "MODEL (name shop.total, kind FULL); SELECT SUM(amount) AS amount FROM shop.sales",
}
SOURCE = f"""
    CREATE SCHEMA raw;
    CREATE TABLE raw.sales AS SELECT DATE '{day(0)}' - n::INT AS day, 10 AS amount FROM range(1, 9) AS days(n)
"""


def test_a_first_run_builds_history_and_a_bad_batch_is_held_and_mailed(airflow, new_site):
    site = new_site("first_run")
    site.configure(mailed="audit_failure")
    site.write(MODELS)
    site.sql(SOURCE)
    site.deploy()

    outcome = airflow.wait_for_run(site.first_run())
    assert (outcome.state, set(outcome.states.values())) == ("success", {"success"})
    assert site.sql("FROM shop.total") == [(80,)]

    site.sql(f"UPDATE raw.sales SET amount = -1 WHERE day = '{day(1)}'")
    _, outcome = site.trigger(start=str(day(1)), end=str(day(1)))
    assert outcome.state == "failed"
    assert "accepted_range" in site.wait_for_mail()
    assert site.sql("SELECT MIN(amount) FROM shop.sales") == [(10,)]
