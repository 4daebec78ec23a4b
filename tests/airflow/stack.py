"""The demo's Airflow, plus what only tests ask of it."""

import json
import textwrap

import tenacity

from demo.airflow import LocalAirflow
from demo.client import AirflowClient


def _past(status):
    is_passing = tenacity.retry_if_exception_message(match=f".* answered {status}")
    return tenacity.Retrying(retry=is_passing, wait=tenacity.wait_fixed(0.5), stop=tenacity.stop_after_delay(60))


class Stack(LocalAirflow):
    """Starts with an empty DAGs folder. It is slow to start, so share one and give each test a DAG of its own."""

    roles = {"admin": "admin", "viewer": "viewer", "outsider": ""}  # noqa: RUF012

    def __init__(self, folder, env=None):
        super().__init__(folder / "home", folder / "dags", env)
        self.dags.mkdir(parents=True, exist_ok=True)

    def as_user(self, user):
        client = AirflowClient(self.url, self.password, user)
        assert client.log_in()
        return client

    def add_dag(self, dag_id, source):
        """Write `<dag_id>.py` and wait for its DAG, which starts paused."""
        draft = self.dags / f"{dag_id}.part"
        draft.write_text(textwrap.dedent(source))
        draft.rename(draft.with_suffix(".py"))
        self.wait_for_dag(dag_id)

    def reparse(self, dag_id):
        """Wait until Airflow has seen the DAG's files as they are now."""

        def details():
            return self.api("GET", f"dags/{dag_id}")

        # The first parse to end may have begun before the edit.
        for _ in range(2):
            before = details()
            self.api("PUT", f"parseDagFile/{before['file_token']}")
            self.wait_until(
                lambda before=before: details()["last_parsed_time"] != before["last_parsed_time"],
                f"DAG {dag_id} to be parsed again",
            )

    def pause(self, dag_id):
        self.api("PATCH", f"dags/{dag_id}", {"is_paused": True})

    def backfill(self, dag_id, start, end, conf=None, reprocess="completed"):
        """Create a backfill between two ISO timestamps with offsets, and return its runs."""

        def none_active():
            return all(each["completed_at"] for each in self.api("GET", "backfills", dag_id=dag_id)["backfills"])

        # A DAG has one backfill at a time, and the scheduler closes finished ones only every 30 s.
        self.wait_until(none_active, f"the previous backfill of {dag_id} to close")
        window = {"from_date": start, "to_date": end, "reprocess_behavior": reprocess}
        earlier = self.runs(dag_id, run_type="backfill")
        # Over SQLite, Airflow refuses at once while the scheduler writes.
        _past(503)(self.api, "POST", "backfills", {"dag_id": dag_id, "dag_run_conf": conf or {}, **window})
        return [run for run in self.runs(dag_id, run_type="backfill") if run not in earlier]

    def log(self, run, task_id, try_number=None):
        """The text of a finished try, by default the latest."""
        task = f"{run.path}/taskInstances/{task_id}"
        lines = self.api("GET", f"{task}/logs/{try_number or self.api('GET', task)['try_number']}")["content"]
        return "\n".join(
            f"{line['event']} {json.dumps(line['error_detail'])}" if "error_detail" in line else line["event"]
            for line in lines
        )

    def asset_events(self, run):
        """What each event of the run says, by its asset's URI."""
        # Airflow 3.1 cannot list an event while the run that it triggered is queued.
        source = {"source_dag_id": run.dag_id, "source_run_id": run.run_id}
        found = _past(500)(self.api, "GET", "assets/events", **source)["asset_events"]
        assert len({event["uri"] for event in found}) == len(found)
        return {event["uri"]: event["extra"] for event in found}

    def xcom(self, run, task_id, key="return_value"):
        return self.api("GET", f"{run.path}/taskInstances/{task_id}/xcomEntries/{key}")["value"]
