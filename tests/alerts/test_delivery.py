import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.outbox import MOST_WAITING
from airflow_provider_mesh.core.common.connections import AirflowConnection
from tests.alerts.support import AUDIT, QUERY, event, heard, hook, router, smtp
from tests.servers import Reply

QUICK = {"timeout": 0.3}


class Stuck:
    def send(self, alert, text):
        threading.Event().wait(5)


@pytest.mark.parametrize("trouble", [Reply(500), Reply(401), Reply(504, delay=5)], ids=["500", "401", "hangs"])
def test_what_was_not_delivered_arrives_later_in_order_and_once(tmp_path, server, mailbox, caplog, trouble):
    alerts = router(tmp_path, hook(server), smtp(mailbox), alerts=QUICK)
    server.default = trouble
    alerts.send(event("run_failure", QUERY))
    assert "Could not send run_failure to webhook 127.0.0.1" in caplog.text
    server.default = Reply()
    alerts.send(event("run_start", hour=1))
    alerts.send(event("run_failure", QUERY, hour=1))
    assert (heard(server), len(mailbox.messages)) == (["run_failure", "run_start"], 1)
    assert len({post.json["id"] for post in server.posts}) == 2


def test_a_hanging_target_delays_no_mail(tmp_path, server, mailbox):
    server.default = Reply(delay=30)
    alerts = router(tmp_path, hook(server), smtp(mailbox), alerts={"timeout": 1})
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(alerts.send, event("run_failure", QUERY))
        while not mailbox.messages and not sending.done():
            time.sleep(0.01)
        assert not sending.done()


def test_a_class_that_never_returns_is_left_behind(tmp_path):
    alerts = router(tmp_path, {"type": "generic", "class": f"{__name__}.Stuck"}, alerts={"timeout": 0.05})
    assert alerts.test("run_end", "shop")[0].error == "no answer within 0.15 s"


def test_a_slow_lookup_of_a_connection_leaves_time_to_send(tmp_path, server):
    def slow(conn_id):
        time.sleep(3.1)
        return AirflowConnection(host=server.url)

    alerts = router(tmp_path, {"type": "webhook", "conn_id": "hook"}, connections=slow, alerts={"timeout": 1})
    assert alerts.test("run_end", "shop")[0].error is None


def test_a_short_retry_after_is_waited_for(tmp_path, server):
    server.replies = [Reply(429, headers={"Retry-After": "0.4"})]
    start = time.monotonic()
    router(tmp_path, hook(server)).send(event("run_end"))
    assert heard(server) == ["run_end"]
    assert time.monotonic() - start >= 0.4


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_outlives_the_call(tmp_path, server, as_date):
    server.replies = [Reply(429, headers={"Retry-After": formatdate(time.time() + 600) if as_date else "600"})]
    for hour in range(2):
        router(tmp_path, hook(server)).send(event("run_start", hour=hour))
    assert (len(server.posts), len(list(tmp_path.glob("*.waiting.*")))) == (1, 2)


def test_sensors_at_once_lose_nothing_and_repeat_nothing(tmp_path, server):
    server.replies = [Reply(401)]
    router(tmp_path, hook(server)).send(event("run_start"))
    audits = [event("audit_failure", replace(AUDIT, subject=f"shop.model{index}")) for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: router(tmp_path, hook(server)).send(each), audits))
    router(tmp_path, hook(server)).send(*audits)
    assert sorted(heard(server)) == ["audit_failure"] * 8 + ["run_start"]


def test_a_full_outbox_drops_good_news_first(tmp_path, server):
    found = {"type": "webhook", "conn_id": "hook", "notify_on": ["run_failure", "run_start"]}
    router(tmp_path, found).send(event("run_failure", QUERY), *(event("run_start", hour=hour) for hour in range(30)))
    assert len(list(tmp_path.glob("*.waiting.*"))) == MOST_WAITING
    assert len(list(tmp_path.glob("*.waiting.*.run_failure.*"))) == 1


@pytest.mark.parametrize("damage", ["unwritable", "garbled"])
def test_a_broken_memory_does_not_stop_an_alert(tmp_path, server, damage):
    folder = tmp_path / "store"
    if damage == "unwritable":
        folder.touch()
    else:
        router(folder, hook(server)).send(event("run_failure", QUERY))
        server.posts.clear()
        for path in folder.iterdir():
            path.write_bytes(b"\xff{")
    router(folder, hook(server)).send(event("run_failure", QUERY, hour=1))
    assert heard(server) == ["run_failure"]
