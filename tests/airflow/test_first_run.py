"""The shortest way through a real Airflow. `make test-lowest` takes it on the oldest that is supported."""

import time

from tests.airflow.site import SALES_MODEL, SALES_SOURCE, day, on_real_airflow

pytestmark = on_real_airflow

MODELS = {
    "models/sales.sql": SALES_MODEL,
    "models/total.sql": "MODEL (name shop.total, kind FULL); SELECT SUM(amount) AS amount FROM shop.sales",
}


def test_a_first_run_builds_history_and_a_bad_batch_is_held_and_mailed(airflow, new_site):
    site = new_site("first_run")
    site.configure(mailed="audit_failure")
    site.write(MODELS)
    site.sql(SALES_SOURCE)
    site.deploy()

    outcome = airflow.wait_for_run(site.first_run())
    assert (outcome.state, set(outcome.states.values())) == ("success", {"success"})
    assert site.sql("FROM shop.total") == [(80,)]

    site.sql(f"UPDATE raw.sales SET amount = -1 WHERE day = '{day(1)}'")
    _, outcome = site.trigger(start=str(day(1)), end=str(day(1)))
    assert outcome.state == "failed"
    assert "accepted_range" in site.wait_for_mail()
    assert site.sql("SELECT MIN(amount) FROM shop.sales") == [(10,)]


HOST = """
    from airflow.sdk import DAG, task

    from airflow_provider_mesh import MeshTaskGroup

    with DAG("first_host", is_paused_upon_creation=False):

        @task
        def export():
            raise OSError("not the project's fault")

        MeshTaskGroup(project="first_host") >> export()
"""


def test_a_task_group_recovers_by_clearing_what_failed_and_is_silent_when_its_host_fails(airflow, new_site):
    site = new_site("first_host")
    site.configure(posted="run_failure, recovered")
    site.write(MODELS)
    site.sql(f"{SALES_SOURCE}; UPDATE raw.sales SET amount = -10")
    site.deploy(source=HOST)
    run, _ = site.trigger()
    site.wait_for_post("run_failure")

    site.sql("UPDATE raw.sales SET amount = 10")
    airflow.api("POST", f"{run.path}/clear", {"dry_run": False, "only_failed": True})
    site.wait_for_post("recovered")
    outcome = airflow.wait_for_run(run)
    assert (outcome.tasks("failed"), outcome.tries["mesh.promote"]) == (["export"], 1)
    assert (site.sql("FROM shop.total"), len(airflow.asset_events(run))) == ([(80,)], 2)

    def parser_log():
        return "".join(log.read_text() for log in (airflow.home / "logs/dag_processor").glob("2*/*/first_host.py.log"))

    airflow.wait_until(lambda: parser_log().count("Executing on_failure dag callback") == 2, "the DAG's callback")
    time.sleep(3)
    assert [post.json["event"] for post in site.webhook.posts] == ["run_failure", "recovered"]
    assert "Callback failed" not in parser_log()
