"""The keys of this package's Variables, and the move from those of release 0.1.0."""

import json
import random
import re
import time
from contextlib import contextmanager, suppress

import pytest

from tests.alerts.support import QUERY, event, heard, hook, router
from tests.dag import driver
from tests.servers import Reply, Webhook
from tests.upgrade.installation import RECORDED, at

# The driver gives Airflow a home before it is imported.
# isort: split
from airflow.sdk import Variable

from airflow_provider_mesh.core.alerts.router import Router
from airflow_provider_mesh.notifications.store import VariableStore
from airflow_provider_mesh.variables import TARGETS, WAREHOUSE, Variables

AZURE = re.compile(r"[A-Za-z0-9-]{1,127}")
SCOPE = "9679b6ecaae9aef5"


class Killed(BaseException):
    pass


class Watched(driver.Variables):
    """Notes the keys that are read, and can end the process in place of a write."""

    def __init__(self, *values):
        super().__init__(*values)
        self.read, self.writes_left = [], 10**6

    def _get(self, key, *arguments, **options):
        self.read.append((key, key in self))
        return super()._get(key, *arguments, **options)

    def _set(self, *arguments, **options):
        self._count()
        super()._set(*arguments, **options)

    def _delete(self, key):
        self._count()
        super()._delete(key)

    def _count(self):
        self.writes_left -= 1
        if self.writes_left < 0:
            raise Killed


@pytest.fixture(params=[True, False], ids=["can list", "as on Airflow 3.1"])
def airflow_with(request, monkeypatch):
    """Installs Variables. Those of 0.1.0 get the index that it kept where Airflow cannot list them."""
    monkeypatch.setattr(random, "uniform", lambda *_: 0)

    @contextmanager
    def installed(values):
        stored = Watched(values)
        alerts = [key.removeprefix("mesh.shop.alerts.") for key in values if key.startswith("mesh.shop.alerts.")]
        if alerts and not request.param:
            stored["mesh.shop.alerts.index"] = "\n".join(alerts)
        with stored.installed(), monkeypatch.context() as patch:
            if not request.param:
                patch.delattr(Variable, "keys")
            yield stored

    return installed


def recorded():
    return json.loads((RECORDED / "held_on_duckdb.json").read_text())["variables"]


def test_any_dag_gets_keys_of_its_own_that_the_secrets_backends_accept():
    chance = random.Random(7)
    ids = {"".join(chance.choices("aA_.-é1", k=chance.choice([1, 2, 3, 250]))) for _ in range(500)}
    owners = [*((dag_id, dag_id) for dag_id in ids), ("x.y", "x.y"), ("x", "x.y")]
    longest = f"{SCOPE}.waiting.{SCOPE}.{time.time_ns()}.migration_failure"
    keys = {Variables(*owner).key(longest) for owner in owners}
    assert len(keys) == len(owners)
    assert [key for key in keys if not AZURE.fullmatch(f"airflow-variables-{key}")] == []


def test_a_move_that_is_killed_at_any_write_is_finished_by_the_next_task(airflow_with):
    old, of_another_dag = recorded(), {"mesh.shop.eu.warehouse": "{}"}
    expected = {re.sub(r"mesh\.shop\.(alerts\.)?", "", key): value for key, value in old.items()}
    for writes in range(2 * len(old) + 2):
        with airflow_with(old | of_another_dag) as stored:
            stored.writes_left = writes
            with suppress(Killed):
                Variables("shop", "shop").names()
            stored.writes_left = 10**6
            variables = Variables("shop", "shop")
            assert {name: variables.get(name) for name in variables.names()} == expected
            assert {key for key in stored if "." in key} - {"mesh.shop.alerts.index"} == {*of_another_dag}


def test_after_the_move_no_absent_key_is_read(airflow_with):
    with airflow_with({}) as stored:
        Variables("shop", "shop").set(WAREHOUSE, "{}")
        stored.read.clear()
        variables = Variables("shop", "shop")
        assert (variables.get(TARGETS), variables.get(WAREHOUSE)) == (None, "{}")
        assert [key for key, is_there in stored.read if not is_there] == []


def test_a_password_that_was_copied_is_removed(airflow_with):
    targets = [{"type": "smtp", "password": "hunter22"}, {"type": "webhook", "url": "{{ env_var('HOOK') }}"}]
    with airflow_with({"mesh.shop.secret_targets": json.dumps({"notification_targets": targets})}) as stored:
        assert json.loads(Variables("shop", "shop").get(TARGETS))["notification_targets"][1] == targets[1]
        assert "hunter22" not in str(stored)


def test_an_alert_that_was_waiting_is_sent_once(airflow_with, tmp_path):
    with Webhook(Reply(401)) as webhook:
        alerts = router(tmp_path, hook(webhook, notify_on=["run_failure"]))
        alerts.send(event("run_failure", QUERY))
        # In 0.1.0 a waiting alert's key ended in its id.
        old = {
            f"mesh.shop.alerts.{path.stem}{'.0123456789abcdef' * ('waiting' in path.stem)}": path.read_text()
            for path in tmp_path.iterdir()
        }
        with airflow_with(old) as stored:
            for hour in (1, 2):
                Router(alerts.settings, VariableStore("shop", "shop")).send(event("run_failure", QUERY, hour=hour))
    assert [post.json["run_id"] for post in webhook.posts] == ["run-0", "run-0"]
    assert heard(webhook) == ["run_failure"]
    assert [key for key in stored if "waiting" in key or not AZURE.fullmatch(key)] == []


@pytest.mark.parametrize("server", [None], ids=["duckdb"])
def test_the_file_guard_remembers_its_count(shop):
    shop.restore("held")
    shop.variables["mesh.shop.warehouse"] = json.dumps(
        json.loads(shop.variables["mesh.shop.warehouse"]) | {"host": "elsewhere", "plans": 4}
    )
    key = Variables("shop", "shop").key(WAREHOUSE)
    assert f"delete the Airflow Variable {key}." in shop.start(at(6, 1)).execute().log
    del shop.variables[key]
    assert shop.start(at(6, 2)).execute().states["plan"] == "success"
    assert [key for key in shop.variables if not AZURE.fullmatch(key)] == []
