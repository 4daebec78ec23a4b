"""One project under a real Airflow, as its users see it: files, a DAG, a warehouse and an inbox."""

import textwrap
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
import tenacity

from demo.client import Run

on_real_airflow = [pytest.mark.slow, pytest.mark.xdist_group("airflow")]

CONFIG = """\
model_defaults: {{dialect: duckdb, start: {start}}}
notification_targets:
  - type: smtp
    host: 127.0.0.1
    port: {mailbox.port}
    tls: {mailbox.tls}
    ca_file: {mailbox.ca_file}
    sender: airflow@shop.example
    recipients: [team@shop.example]
    notify_on: [{mailed}]
    {login}
  - type: webhook
    url: {webhook.url}
    notify_on: [{posted}]
"""
LOGIN = "user: airflow\n    password: {{ env_var('MAIL_PASSWORD') }}"
ALL_EVENTS = "run_start, run_end, run_failure, apply_start, apply_end, apply_failure, audit_failure, recovered"


def day(ago):
    return datetime.now(UTC).date() - timedelta(days=ago)


SALES_MODEL = """
    MODEL (
      name shop.sales,
      kind INCREMENTAL_BY_TIME_RANGE (time_column day),
      audits (accepted_range(column := amount, min_v := 0))
    );
    SELECT day, amount FROM raw.sales WHERE day BETWEEN @start_date AND @end_date
"""
SALES_SOURCE = f"""
    CREATE SCHEMA raw;
    CREATE TABLE raw.sales AS SELECT DATE '{day(0)}' - n::INT AS day, 10 AS amount FROM range(1, 9) AS days(n)
"""


class Site:
    def __init__(self, airflow, dag_id, mailbox, webhook):
        self.airflow, self.dag_id, self.mailbox, self.webhook = airflow, dag_id, mailbox, webhook
        self.root = airflow.dags / dag_id
        self.configure()

    def configure(self, mailed="run_failure", posted=ALL_EVENTS, extra=""):
        settings = {"mailbox": self.mailbox, "webhook": self.webhook, "mailed": mailed, "posted": posted}
        login = LOGIN if self.mailbox.login else ""
        self.write({"config.yaml": CONFIG.format(start=day(8), login=login, **settings) + extra})

    def write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(textwrap.dedent(text), encoding="utf-8")

    def deploy(self, arguments="", source=None):
        """Adds the DAG, paused."""
        default = f"""
            from datetime import timedelta
            from airflow_provider_mesh import MeshDag

            dag = MeshDag(dag_id="{self.dag_id}", project="{self.dag_id}", {arguments})
        """
        self.airflow.add_dag(self.dag_id, source or default)

    def first_run(self) -> Run:
        self.airflow.unpause(self.dag_id)
        return self.airflow.wait_for_scheduled_run(self.dag_id)

    def trigger(self, logical_date=None, **conf):
        run = self.airflow.trigger(self.dag_id, conf, logical_date)
        return run, self.airflow.wait_for_run(run)

    def retire(self):
        """So that the DAG processor's time goes to the next test."""
        (self.airflow.dags / f"{self.dag_id}.py").unlink(missing_ok=True)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(duckdb.IOException),
        wait=tenacity.wait_fixed(0.05),
        stop=tenacity.stop_after_delay(60),
        reraise=True,
    )
    def connect(self, read_only=False):
        return duckdb.connect(self.root / "warehouse.duckdb", read_only=read_only)

    def sql(self, text):
        with self.connect() as warehouse:
            return warehouse.execute(text).fetchall()

    def posts(self, event):
        return [post.json for post in self.webhook.posts if post.status == 200 and post.json["event"] == event]

    def wait_for_post(self, event, count=1):
        """Callbacks run just after their task has ended."""
        self.airflow.wait_until(lambda: len(self.posts(event)) >= count, f"{event} of {self.dag_id}", timeout=90)
        return self.posts(event)[count - 1]

    def wait_for_mail(self, count=1):
        self.airflow.wait_until(lambda: len(self.mailbox.messages) >= count, f"mail of {self.dag_id}", timeout=90)
        return self.mailbox.messages[count - 1].get_body(("plain",)).get_content()
