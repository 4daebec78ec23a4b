"""Airflow's buttons, pressed through its REST API on a real scheduler."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from demo.client import AirflowError
from tests.airflow.site import day, on_real_airflow
from tests.conformance.player import MESH
from tests.dag import buttons

pytestmark = on_real_airflow

HEARD = "run_failure, audit_failure, recovered"
FINISHED = {"success", "failed", "skipped", "upstream_failed"}


class Stage:
    """A site with the project of `buttons`, after its first run."""

    def __init__(self, site):
        self.site, self.airflow, self.write, self.sql = site, site.airflow, site.write, site.sql
        site.configure(posted=HEARD)
        site.write(buttons.files(1))
        site.sql(f"CREATE SCHEMA raw; CREATE TABLE raw.days AS SELECT DATE '{day(1)}' AS day, 1 AS v")
        site.deploy("schedule=None")
        self.airflow.unpause(site.dag_id)
        assert self.settle(self.trigger())[0] == "success"

    def alerts(self):
        return [post.json for post in self.site.webhook.posts]

    def asset_events(self):
        found = self.airflow.api("GET", "assets/events", source_dag_id=self.site.dag_id, limit=100)["asset_events"]
        return [event["uri"].rpartition("/")[2] for event in found]

    def has_plan(self, run):
        return self.airflow.get(f"/api/v2/{run.path}/taskInstances/plan/xcomEntries/planned").is_success

    def is_behind(self):
        status = subprocess.run([*MESH, "status"], cwd=self.site.root, capture_output=True, text=True, check=True)
        return "behind" in status.stdout or "held" in status.stdout

    def trigger(self):
        return self.airflow.trigger(self.site.dag_id)

    def go_on(self, run, dice):
        """Returns as soon as a task has begun, or has been passed over."""
        task = dice.choice(buttons.TASKS)
        self.airflow.wait_until(lambda: self._tasks(run)[task]["state"] in {"running", *FINISHED}, f"{task} to begin")
        return task

    def settle(self, run):
        """Waits for the run, and for its tasks' processes, in which the callbacks run."""

        def has_settled():
            tasks = self._tasks(run).values()
            is_over = self.airflow.api("GET", run.path)["state"] in FINISHED
            return is_over and all(task["state"] in FINISHED and not self._process(task) for task in tasks)

        self.airflow.wait_until(has_settled, f"{run} to settle", timeout=300)
        outcome = self.airflow.outcome(run)
        if outcome.state == "failed" and "Failed: " not in self.airflow.log(run, "report"):
            with suppress(AirflowError):
                self.airflow.wait_until(lambda: "did not finish" in str(self.alerts()[-1:]), "the DAG's callback", 30)
        return outcome.state, outcome.states, outcome.tries

    def clear(self, run, tasks, downstream, only_failed):
        choice = {"task_ids": tasks, "include_downstream": downstream, "only_failed": only_failed}
        body = {"dag_run_id": run.run_id, "dry_run": False, **choice}
        self.airflow.api("POST", f"dags/{run.dag_id}/clearTaskInstances", body)

    def mark(self, run, task, state):
        try:
            self.airflow.api("PATCH", f"{run.path}/taskInstances/{task}", {"new_state": state})
        except AirflowError as error:
            assert f"already in {state} state" in str(error)

    def kill(self, run):
        for task in self._tasks(run).values():
            if task["state"] == "running" and (process := self._process(task)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def _tasks(self, run):
        return {
            task["task_id"]: task for task in self.airflow.api("GET", f"{run.path}/taskInstances")["task_instances"]
        }

    def _process(self, task):
        """Airflow may take a minute to reap a task that it has stopped."""
        with suppress(psutil.NoSuchProcess):
            own = (process for process in self.airflow.processes() if process.pid == task["pid"])
            return next((process for process in own if process.status() != psutil.STATUS_ZOMBIE), None)


def test_buttons_at_random(new_site):
    sites = {seed: new_site(f"buttons_{seed}") for seed in buttons.seeds("1:4")}
    with ThreadPoolExecutor(3) as threads:
        stories = [
            threads.submit(lambda seed=seed: buttons.Story(Stage(sites[seed]), seed).play(rounds=2)) for seed in sites
        ]
    checked = [story.result() for story in stories]
    assert all(sum(counts[what] for counts in checked) for what in ("green", "red", "recovered"))


@pytest.fixture
def stage(new_site, request):
    return Stage(new_site(request.node.name.removeprefix("test_")[:30]))


def test_only_the_failed_tasks_are_cleared(airflow, stage):
    stage.sql("UPDATE raw.days SET v = -1")
    run = stage.trigger()
    assert stage.settle(run)[0] == "failed"
    stage.mark(run, "s.a-audits", "success")
    assert stage.settle(run)[0] == "failed"
    assert "marked as success, but the batch" in stage.site.wait_for_mail(2)

    stage.sql("UPDATE raw.days SET v = 7")
    stage.clear(run, buttons.TASKS, downstream=False, only_failed=True)
    state, _, tries = stage.settle(run)
    assert (state, tries["promote"], stage.sql("FROM s.total")) == ("success", 1, [(7,)])
    assert [uri.rpartition("/")[2] for uri in sorted(airflow.asset_events(run))] == buttons.MODELS
    assert [alert["event"] for alert in stage.alerts()] == ["audit_failure", "run_failure", "run_failure", "recovered"]


def test_a_running_task_is_marked_failed(airflow, stage):
    endless = "SELECT SUM(hash(n)) AS v FROM range(1e14::BIGINT) AS t(n)"
    stage.write({"models/total.sql": f"MODEL (name s.total, kind FULL, depends_on s.b); {endless}"})
    run = stage.trigger()
    airflow.wait_until(lambda: airflow.outcome(run).states.get("s.total") == "running", "s.total to begin")
    airflow.wait_until(lambda: "needs a refresh" in airflow.log(run, "s.total"), "its query")
    time.sleep(1)
    stage.mark(run, "s.total", "failed")
    assert stage.settle(run)[0] == "failed"
    mail = stage.site.wait_for_mail()
    assert ("Stopped by hand." in mail, "Traceback" in mail, "INTERRUPT" in mail) == (True, False, False)


def test_dags_test_alerts_once_and_takes_the_conf_whatever_the_setting(airflow, stage):
    stage.sql("UPDATE raw.days SET v = -1")
    airflow.pause(stage.site.dag_id)
    unmerged = {"AIRFLOW__CORE__DAG_RUN_CONF_OVERRIDES_PARAMS": "False"}
    airflow.cli("dags", "test", stage.site.dag_id, check=False)
    assert [alert["event"] for alert in stage.alerts()] == ["audit_failure", "run_failure"]
    airflow.cli("dags", "test", stage.site.dag_id, "--conf", '{"accept": "s.a"}', check=False, env=unmerged)
    assert stage.sql("SELECT v FROM s.a") == [(-1,)]
