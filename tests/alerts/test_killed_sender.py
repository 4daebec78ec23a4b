"""A sender that dies at any point loses no alert, and the targets that are well do not hear it again and again."""

import itertools
import signal
import subprocess
import sys
import time

import pytest
import tenacity

from airflow_provider_mesh.core.alerts.router import Router
from airflow_provider_mesh.core.alerts.store import FileStore
from tests.alerts.support import AUDIT, QUERY, event, heard, hook, router, smtp
from tests.dag.driver import clock
from tests.servers import Reply, Webhook

SENDER = """
from pathlib import Path
from tests.alerts.support import QUERY, event, router
router(Path({folder!r}), *{targets!r}, alerts={{"timeout": 60}}).send(event("run_failure", QUERY))
"""


class Killed(BaseException):
    pass


class DyingStore(FileStore):
    """Ends the sender in place of its write after so many."""

    def __init__(self, folder, writes):
        super().__init__(folder)
        self.writes = writes

    def set(self, key, value):
        self._count()
        super().set(key, value)

    def delete(self, key):
        self._count()
        super().delete(key)

    def _count(self):
        self.writes -= 1
        if self.writes < 0:
            raise Killed


def dies_after(writes, alerts, *events):
    try:
        Router(alerts.settings, DyingStore(alerts.store.folder, writes)).send(*events)
    except Killed:
        return True
    return False


def later():
    return clock(int(time.time()) + 600)


@pytest.mark.parametrize("kind", ["run_failure", "recovered", "digest"])
def test_a_kill_after_any_write_loses_nothing(tmp_path, kind):
    for writes in itertools.count(1):
        with Webhook() as well, Webhook(default=Reply(401)) as down:
            alerts = router(tmp_path / str(writes), hook(well), hook(down))
            alerts.send(event("audit_failure", AUDIT))
            ending = {
                "run_failure": event("run_failure", QUERY, hour=1),
                "recovered": event("run_end", hour=1, passed_audits=((AUDIT.subject, AUDIT.audit),)),
                "digest": event("run_end", hour=9),
            }
            alerts.send(event("run_end"))
            was_killed = dies_after(writes, alerts, ending[kind])
            down.default = Reply()
            with later():
                for hour in (10, 11, 12):
                    alerts.send(event("run_start", hour=hour))
        assert {heard(well).count(kind), heard(down).count(kind)} <= ({1, 2} if was_killed else {1}), writes
        assert heard(down).count("audit_failure") == 1
        assert not [*alerts.store.folder.glob("*.waiting.*"), *alerts.store.folder.glob("*.sending.*")]
        if not was_killed:
            break
    assert writes > 4


def test_the_dags_callback_speaks_for_a_sender_that_saved_nothing(tmp_path, server):
    alerts = router(tmp_path, hook(server))
    assert dies_after(0, alerts, event("run_failure", QUERY))
    alerts.send_unless_reported(event("run_failure", summary="Its last task did not finish."))
    assert heard(server) == ["run_failure"]


def test_a_kill_while_a_webhook_hangs_neither_loses_its_alert_nor_repeats_the_mail(tmp_path, server, mailbox):
    server.default = Reply(504, delay=120)
    targets = [hook(server, notify_on=["run_failure"]), smtp(mailbox)]

    def only_the_webhook_is_left():
        return server.posts and [path.read_text().count('"alert"') for path in tmp_path.glob("*.sending.*.json")] == [1]

    with subprocess.Popen([sys.executable, "-c", SENDER.format(folder=str(tmp_path), targets=targets)]) as sender:
        try:
            waiting = {"wait": tenacity.wait_fixed(0.05), "stop": tenacity.stop_after_delay(50)}
            tenacity.Retrying(retry=tenacity.retry_if_not_result(bool), **waiting)(only_the_webhook_is_left)
        finally:
            sender.kill()
    assert sender.returncode == -signal.SIGKILL
    server.default = Reply()
    with later():
        for hour in (1, 2):
            router(tmp_path, *targets).send(event("run_failure", QUERY, hour=hour))
    assert (heard(server), len(mailbox.messages)) == (["run_failure"], 1)


def test_sending_ends_at_the_time_limit_whatever_the_timeout(tmp_path, server, caplog):
    server.default = Reply(504, delay=120)
    alerts = router(tmp_path, hook(server), alerts={"timeout": 60})
    Router(alerts.settings, alerts.store, time_limit=0.3).send(event("run_failure", QUERY))
    assert "no answer within 0." in caplog.text
    assert len(list(tmp_path.glob("*.waiting.*"))) == 1


def test_many_alerts_to_many_targets_are_saved_with_one_write(tmp_path, server):
    written = []

    class Watched(FileStore):
        def set(self, key, value):
            written.append((key.split(".")[1], value.count('"alert"'), len(server.posts)))
            super().set(key, value)

    settings = router(tmp_path, *(hook(server, f"/{number}") for number in range(3))).settings
    Router(settings, Watched(tmp_path)).send(*(event("apply_start", hour=hour) for hour in range(2)))
    assert written[0] == ("sending", 6, 0)
    assert ({kind for kind, _, _ in written}, len(server.posts), list(tmp_path.iterdir())) == ({"sending"}, 6, [])
