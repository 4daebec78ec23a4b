import pytest
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import Span
from tests.alerts.support import AUDIT, QUERY, event, heard, hook, router

BOTH = ["shop.orders", "shop.payments"]
KILLED = Failure(subject="report", cause="The task was killed.")


def failed(hour, *failures, **fields):
    return event("run_failure", *failures or [QUERY], hour=hour, **fields)


def passed(hour, **fields):
    return event("run_end", hour=hour, **{"passed": ("shop.orders",)} | fields)


@pytest.mark.parametrize(
    "events, expected",
    [
        pytest.param(
            [failed(0), failed(1), failed(24), failed(25), passed(26), passed(27), failed(28)],
            ["run_failure", "reminder", "recovered", "run_failure"],
            id="once, reminded, recovered, and news again",
        ),
        pytest.param([failed(0), failed(1, replace(QUERY, cause="Out of store"))], ["run_failure"] * 2, id="new cause"),
        pytest.param([failed(0), failed(1, QUERY, AUDIT)], ["run_failure"] * 2, id="one more model"),
        pytest.param([failed(0, QUERY, AUDIT), failed(1, QUERY)], ["run_failure"], id="one model fewer"),
        pytest.param([failed(0), passed(1, passed=()), failed(2)], ["run_failure"], id="not tried is not recovered"),
        pytest.param([failed(0), failed(1, environment="dev")], ["run_failure"] * 2, id="environments are apart"),
        pytest.param(
            [failed(0), failed(1, AUDIT, passed=("shop.orders",))],
            ["run_failure", "run_failure", "recovered"],
            id="recovered inside a failed run",
        ),
        pytest.param(
            [
                event("audit_failure", AUDIT),
                passed(1, passed=("shop.payments",)),
                event("audit_failure", AUDIT, hour=2),
                passed(3, passed_audits=(("shop.payments", "not_null"),)),
            ],
            ["audit_failure", "recovered"],
            id="only its own pass ends an audit's failure",
        ),
        pytest.param(
            [event("audit_failure", AUDIT), event("audit_failure", replace(AUDIT, sql="SELECT 1 WHERE b IS NULL"))],
            ["audit_failure"] * 2,
            id="one audit used twice",
        ),
        pytest.param(
            [event("run_failure", summary="timed out"), event("run_failure", summary="timed out", hour=1), passed(2)],
            ["run_failure", "recovered"],
            id="a failure with no details",
        ),
        pytest.param([failed(0), passed(1000, passed=()), passed(1001)], ["run_failure"], id="a deleted model"),
    ],
)
def test_a_story(tmp_path, server, events, expected):
    for sent in events:
        router(tmp_path, hook(server, notify_on=None)).send(sent)
    assert heard(server) == expected


@pytest.mark.parametrize(
    "first, second, same",
    [
        ("1 row fails in 2024-01-01 00:00:00", "2,310 rows fail in 2024-01-02T05:00:00+00:00", True),
        ('no "mesh__shop"."orders__1a2b3c4d"', 'no "mesh__shop"."orders__ffeeddcc"', True),
        ("lock held by PID 4711", "lock held by PID 52", True),
        ('column "address1" not found', 'column "address2" not found', False),
        ('no "orders__1a2b3c4d"', 'no "users__1a2b3c4d"', False),
        ("audit not_null found 1 bad row", "audit not_null found 1,200 bad rows", True),
        ("this would empty 2024-01-05", "this would empty 2024-01-05 to 2024-01-06", True),
    ],
)
def test_what_counts_as_the_same_failure(tmp_path, server, first, second, same):
    for hour, cause in enumerate([first, second]):
        router(tmp_path, hook(server)).send(
            failed(hour, replace(QUERY, cause=cause, span=Span(0, hour + 1), rows=hour))
        )
    assert len(server.posts) == (1 if same else 2)


@pytest.mark.parametrize("every, reminders", [("2h", 2), ("never", 0)])
def test_the_reminder_interval(tmp_path, server, every, reminders):
    for hour in range(5):
        router(tmp_path, hook(server), alerts={"remind_every": every}).send(failed(hour))
    assert heard(server) == ["run_failure"] + ["reminder"] * reminders


@pytest.mark.parametrize(
    "sent, personal, expected",
    [
        (event("audit_failure", AUDIT), False, {"all": BOTH[1:], "finance": BOTH[1:]}),
        (failed(0, QUERY, AUDIT), False, {"all": BOTH, "core": BOTH[:1], "sales": BOTH[:1], "finance": BOTH[1:]}),
        (failed(0, replace(AUDIT, owner="nobody")), False, {"all": BOTH[1:]}),
        (event("run_start"), False, {"all": [], "core": []}),
        (failed(0, AUDIT, environment="dev"), False, {"all": BOTH[1:], "dev": BOTH[1:]}),
        (failed(0, AUDIT, environment="dev"), True, {"sales": BOTH[1:]}),
        (failed(0, AUDIT), True, {"all": BOTH[1:], "finance": BOTH[1:]}),
    ],
    ids=["owner", "own share", "unknown owner", "no model", "not prod", "own work", "username cannot mute prod"],
)
def test_who_is_told(tmp_path, server, sent, personal, expected):
    users = [{"username": name, "notification_targets": [hook(server, f"/{name}")]} for name in ("sales", "finance")]
    users[1]["notification_targets"].append(hook(server, "/all"))
    targets = hook(server, "/all"), hook(server, "/core", tags="core"), hook(server, "/dev", environments=["dev"])
    router(tmp_path, *targets, users=users, username="sales", personal=personal).send(sent)
    notified = [
        (post.path.split("/")[-1], [failure["subject"] for failure in post.json["failures"]]) for post in server.posts
    ]
    assert sorted(notified) == sorted(expected.items())


def test_no_recovery_from_what_was_never_told(tmp_path, server):
    alerts = router(tmp_path, hook(server, notify_on=["run_failure", "recovered"]))
    alerts.send(event("audit_failure", AUDIT))
    alerts.send(passed(1, passed_audits=(("shop.payments", "not_null"),)))
    assert (server.posts, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    "before, speaks",
    [
        ([], True),
        ([failed(1)], False),
        ([failed(0), failed(1)], False),
        ([failed(0)], True),
        ([event("audit_failure", AUDIT, hour=1)], True),
        ([failed(1), event("run_start", hour=1.5, run_id="run-1")], True),
    ],
    ids=["nothing", "reported", "reported and held back as a repeat", "another run", "only an audit", "cleared later"],
)
def test_the_fallback(tmp_path, server, before, speaks):
    alerts = router(tmp_path, hook(server))
    for earlier in before:
        alerts.send(earlier)
    server.posts.clear()
    alerts.send_unless_reported(failed(1, KILLED))
    assert heard(server) == ["run_failure"] * speaks
    alerts.send(passed(2, passed=()))
    assert ("recovered" in heard(server)) == speaks


def test_one_digest_a_day(tmp_path, server):
    alerts = router(tmp_path, hook(server, notify_on="digest"), alerts={"digest_hour": 6})
    for hour in range(0, 36, 2):
        alerts.send(failed(hour) if hour == 30 else passed(hour))
    first, second = (post.json["message"] for post in server.posts)
    assert "4 passed, 0 failed. No failure is open." in first
    assert "since 2024-01-01 06:00 UTC: 11 passed, 1 failed. Failures still open: 1." in second
    assert "shop.orders" in second


def test_calls_to_the_memory_are_few(tmp_path, server):
    big = passed(0, passed=tuple(f"shop.model{index}" for index in range(500)))
    silent, usual = router(tmp_path), router(tmp_path, hook(server, notify_on=None))
    silent.send(failed(0))
    silent.send_unless_reported(failed(0))
    usual.send(big)
    assert (silent.store.calls, usual.store.calls) == (0, 1)


def test_a_misspelt_sample(tmp_path):
    with pytest.raises(MeshError, match="Did you mean 'digest'"):
        router(tmp_path).test("digets", "shop")


@pytest.mark.parametrize("order", [("callback", "mended"), ("mended", "callback")])
def test_a_late_callback_of_a_run_that_was_mended_is_no_news(tmp_path, server, order):
    def send(step):
        alerts = router(tmp_path, hook(server, notify_on=["run_failure"]))
        if step == "callback":
            alerts.send_unless_reported(event("run_failure", hour=0.01, run_id="same", summary="It was killed."))
        else:
            alerts.send(
                event("run_failure", QUERY, run_id="same")
                if step == "failed"
                else event("run_end", hour=0.01, run_id="same")
            )

    for step in ("failed", *order):
        send(step)
    assert heard(server) == ["run_failure"]
    # It is cleared once more, and this time its report is killed.
    send("callback")
    assert heard(server) == ["run_failure"] * 2
