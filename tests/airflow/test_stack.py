import smtplib

import httpx
import psutil
import pytest

from demo.client import AirflowError
from demo.inbox import Inbox
from tests.airflow.stack import Stack

PLAIN = """
    import os
    import pendulum
    from airflow.sdk import DAG, task

    with DAG("plain", schedule="@yearly", start_date=pendulum.datetime(2020, 1, 1)):

        @task
        def greet(ti, dag_run):
            assert ti.try_number > 1 or not dag_run.conf, "not on the first try"
            return os.environ["GREETING"]

        @task
        def echo(greeting):
            print(greeting)

        echo(greet())
"""


@pytest.mark.slow
def test_a_plain_dag_is_scheduled_triggered_cleared_and_backfilled(tmp_path):
    with Stack(tmp_path, env={"GREETING": "good morning"}) as stack:
        stack.add_dag("plain", PLAIN)
        stack.reparse("plain")
        stack.unpause("plain")
        assert stack.wait_for_run(stack.wait_for_scheduled_run("plain")).state == "success"

        run = stack.trigger("plain", {"fail": True})
        assert stack.wait_for_run(run).states == {"greet": "failed", "echo": "upstream_failed"}
        assert "not on the first try" in stack.log(run, "greet")

        stack.clear(run, "greet")
        healed = stack.wait_for_run(run)
        assert (healed.state, healed.tries) == ("success", {"greet": 2, "echo": 1})
        assert stack.xcom(run, "greet") == "good morning"
        assert "good morning" in stack.log(run, "echo")

        [backfill] = stack.backfill("plain", "2021-01-01T00:00:00Z", "2021-06-01T00:00:00Z")
        assert stack.wait_for_run(backfill).state == "success"

        with pytest.raises(AirflowError, match="No module named 'airflow_typo'"):
            stack.add_dag("broken", "from airflow_typo import DAG")
        started = stack.processes()

    assert started
    assert not [process for process in started if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def test_the_inbox_keeps_mails_and_posts(tmp_path):
    with Inbox(tmp_path) as inbox, smtplib.SMTP(inbox.smtp_host, inbox.smtp_port, "localhost") as smtp:
        smtp.sendmail("airflow@shop.example", ["data@shop.example"], "Subject: Held\r\n\r\nA bad batch.")
        httpx.post(inbox.webhook_url, json={"event": "audit_failure"}, trust_env=False).raise_for_status()

    assert [mail["subject"] for mail in inbox.mails()] == ["Held"]
    assert inbox.posts() == [{"event": "audit_failure"}]
