"""A task's timeout or SIGTERM is alerted as what it is, at whatever line it comes, and loses no asset event."""

import itertools
import linecache
import os
import random
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from unittest import mock

import msgspec
import pytest

import tests.dag.driver  # noqa: F401  # isort: skip - it gives Airflow a home before importing it

from airflow.sdk.execution_time.comms import CommsDecoder, GetVariable

from airflow_provider_mesh.compat import AirflowTaskTimeout
from airflow_provider_mesh.core import api
from airflow_provider_mesh.core.execution.writer import Writer
from airflow_provider_mesh.core.state.store import Store
from airflow_provider_mesh.dag import assets
from airflow_provider_mesh.hooks.mesh import MeshHook
from airflow_provider_mesh.operators import stops as stops_module
from airflow_provider_mesh.operators import xcoms
from airflow_provider_mesh.operators.stops import Stops
from tests.alerts.support import heard
from tests.dag.test_asset_updates import POSITIVE, emitted
from tests.engine.harness import Shop, date

AN_HOUR = timedelta(hours=1)
LIMIT = {"execution_timeout": AN_HOUR}
LINES_TRIED = int(os.environ.get("MESH_TIMEOUT_LINES", "8"))
CAUSE = "has passed its execution_timeout of 1:00:00"
LANDED = """
from sqlmesh import signal

@signal()
def landed(batch, context):
    [last] = context.engine_adapter.fetchone("SELECT day FROM raw.landed")
    return [(start, end) for start, end in batch if start.day <= last]
"""


@pytest.fixture
def shop(tmp_path, server):
    shop = Shop.alerting(tmp_path, server)
    shop.daily("a", more=POSITIVE)
    shop.daily("b", source="s.a")
    return shop


def test_a_stop_waits_for_airflows_answer():
    def supervise(end):
        for key in ("first", "second"):
            end.recv(4096)
            if key == "first":
                signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
                time.sleep(0.2)
            answer = msgspec.msgpack.encode([0, {"type": "VariableResult", "key": key, "value": key}, None])
            end.sendall(len(answer).to_bytes(4) + answer)

    stops, (ours, theirs) = Stops(), socket.socketpair()
    with ThreadPoolExecutor() as pool, ours, theirs:
        pool.submit(supervise, theirs)
        comms, went_on = CommsDecoder(socket=ours), False
        with pytest.raises(AirflowTaskTimeout, match=CAUSE), stops.taking_timeout(AN_HOUR), stops.allowed():
            went_on = comms.send(GetVariable(key="first"))
        assert (went_on, sys.getprofile()) == (False, None)
        assert comms.send(GetVariable(key="second")).value == "second"


@pytest.mark.parametrize("instead", [lambda: None, lambda: 1 / 0], ids=["swallowed", "replaced"])
def test_a_stop_that_is_caught_still_ends_the_block(instead):
    stops = Stops()
    with pytest.raises(AirflowTaskTimeout), stops.taking_timeout(AN_HOUR), stops.allowed():
        with pytest.raises(AirflowTaskTimeout):
            signal.raise_signal(signal.SIGALRM)
        instead()


def lines_of_run(shop, day, mode, alarm_at=None):
    """Runs the DAG, and rings the alarm at that line of the operators' own code. Returns the run and its lines."""
    folders = tuple(f"{os.sep}airflow_provider_mesh{os.sep}{name}{os.sep}" for name in ("operators", "sensors", "dag"))
    lines, without_alarm = itertools.count(), signal.getsignal(signal.SIGALRM)

    def watch(frame, event, _value):
        path = frame.f_code.co_filename
        if not any(folder in path for folder in folders) or path.endswith("stops.py"):
            return None
        # Unlike a signal, a trace function can come between the end of a `with` block and its `__exit__`.
        if event != "line" or linecache.getline(path, frame.f_lineno).lstrip().startswith("with "):
            return watch
        if signal.getsignal(signal.SIGALRM) is not without_alarm and next(lines) == alarm_at:
            signal.raise_signal(signal.SIGALRM)
        return watch

    run = shop.start(day, mode=mode, operator_args=LIMIT)
    sys.settrace(watch)
    try:
        run.execute()
    finally:
        sys.settrace(None)
    return run, next(lines)


@pytest.mark.parametrize("mode", ["tasks", "single"])
def test_a_timeout_at_any_line_is_alerted_as_one_or_costs_nothing(shop, server, tmp_path_factory, mode):
    assert shop.dag(2, mode=mode).ok
    _, lines = lines_of_run(shop.copy(tmp_path_factory.mktemp("count")), 3, mode)
    results = []
    for alarm_at in random.Random(0).sample(range(lines), min(LINES_TRIED, lines)):
        twin, server.posts[:] = shop.copy(tmp_path_factory.mktemp("twin")), []
        run, _ = lines_of_run(twin, 3, mode, alarm_at)
        results.append(run.ok)
        assert [CAUSE in post.json["message"] for post in server.posts] == ([] if run.ok else [True]), alarm_at
        following = twin.dag(3, mode=mode)
        assert (following.ok, twin.values("s.b")) == (True, [1, 2]), alarm_at
        assert heard(server) == ([] if run.ok else ["run_failure", "recovered"]), alarm_at
        assert sorted([*emitted(run), *emitted(following)]) == ["s.a", "s.b"], alarm_at
    assert False in results


def test_a_timeout_ends_a_sensor_between_its_pokes(shop, server):
    shop.sql("UPDATE raw.events SET v = -1")
    waiting = {"mode": "poke", "timeout": 3600, "poke_interval": 3600}
    run = shop.start(3, operator_args=LIMIT | waiting)
    with mock.patch("airflow.sdk.bases.sensor.time", wraps=time) as clock:
        clock.sleep = lambda _: signal.raise_signal(signal.SIGALRM) or pytest.fail("it went on waiting")
        run.execute()
    assert (run.states["s.a-audits"], heard(server)) == ("failed", ["audit_failure"])


def signal_in(owner, name, number=signal.SIGTERM, first=lambda: None):
    """Has the signal come in the first call of that function."""
    real, calls = getattr(owner, name), itertools.count()

    def interrupted(*arguments, **named):
        if not next(calls):
            first()
            signal.raise_signal(number)
        return real(*arguments, **named)

    return mock.patch.object(owner, name, interrupted)


def said(server):
    return [post.json["message"] for post in server.posts]


@pytest.mark.parametrize("function", ["build", "promote"])
@pytest.mark.parametrize("state, alerts", [("running", 1), ("failed", 1), ("success", 1), (None, 0)])
def test_sigterm_to_a_task_that_was_cleared_alone(shop, server, function, state, alerts):
    run = shop.dag(3).clear("s.a", downstream=False)
    with signal_in(api, function, first=lambda: setattr(run.instances["s.a"], "state", state)):
        run.execute(until="s.a-audits")
    assert ["stop" in message.lower() for message in said(server)] == [True] * alerts


def test_sigterm_in_single_mode_is_alerted_with_its_cause(shop, server):
    with signal_in(api, "run"):
        assert not shop.dag(3, mode="single").ok
    assert ["was told to stop" in message for message in said(server)] == [True]


def test_a_single_task_names_what_it_was_building_and_recovers_only_when_it_passes(shop, server):
    def run():
        return shop.dag(3, mode="single", operator_args=LIMIT)

    shop.dag(2, mode="single")
    with signal_in(Writer, "load", signal.SIGALRM):
        assert not run().ok
    assert f"{CAUSE}. It was building s.a." in said(server)[0]
    shop.sql("UPDATE raw.events SET v = -2 WHERE id = 2")
    assert (run().ok, heard(server)) == (False, ["run_failure", "audit_failure"])
    shop.sql("UPDATE raw.events SET v = 2 WHERE id = 2")
    assert (run().ok, heard(server)[2:]) == (True, ["recovered"])


def fail():
    raise OSError("no luck")


@pytest.mark.parametrize("first", [lambda: None, fail], ids=["timeout", "error"])
def test_a_model_that_always_lags_recovers_and_its_next_failure_is_alerted(shop, server, first):
    def run_with_days_up_to(last):
        shop.sql(f"CREATE OR REPLACE TABLE raw.landed AS SELECT {last} AS day")
        return shop.dag(9, operator_args=LIMIT)

    shop.write({"signals/landed.py": LANDED})
    shop.daily("a", options="batch_size 1", more="signals (landed())")
    assert run_with_days_up_to(1).ok
    for last in (2, 4):
        with signal_in(Writer, "load", signal.SIGALRM, first):
            assert not run_with_days_up_to(last).ok
        assert server.posts[-1].json["failures"][0]["interval"] == date(last)
        assert run_with_days_up_to(last + 1).ok
    assert heard(server) == ["run_failure", "recovered"] * 2


def test_sigterm_before_the_work_begins_stops_it(shop):
    run = shop.start(3).execute(until="s.a")
    with signal_in(Stops, "taking_timeout"):
        run.execute()
    assert (run.states["s.a"], shop.tables()) == ("failed", [])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGALRM])
@pytest.mark.parametrize("stands_in", [False, True], ids=["promote", "report"])
def test_a_stop_after_the_asset_events_were_taken_loses_none(shop, number, stands_in):
    run = shop.start(3, operator_args=LIMIT).execute(until="promote")
    if stands_in:
        run.mark("promote", "success")
    with signal_in(assets, "emit", number):
        assert not run.execute().ok
    assert sorted([*emitted(run), *emitted(shop.dag(3))]) == ["s.a", "s.b"]


def test_a_timeout_in_a_commit_that_went_through_loses_no_asset_event(shop):
    def close_run(*arguments):
        stack.enter_context(signal_in(Store, "_remember", signal.SIGALRM))
        return real(*arguments)

    real = api.close_run
    with ExitStack() as stack, mock.patch.object(api, "close_run", close_run):
        run = shop.dag(3, mode="single", operator_args=LIMIT)
    assert (run.ok, sorted([*emitted(run), *emitted(shop.dag(3, mode="single"))])) == (False, ["s.a", "s.b"])


def test_a_timeout_while_promote_leaves_its_result_lets_it_finish(shop):
    run = shop.start(3, operator_args=LIMIT).execute(until="promote")
    with signal_in(xcoms, "push", signal.SIGALRM):
        assert (run.execute().ok, sorted(emitted(run))) == (True, ["s.a", "s.b"])


def test_a_busy_warehouse_holds_up_neither_the_alert_nor_the_end_of_report(shop, server, monkeypatch):
    def wait_for_warehouse(*_):
        alerts_before.append(heard(server))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(60)
        pytest.fail("the timeout has not ended the wait")

    shop.dag(2)
    run, alerts_before = shop.start(3, operator_args=LIMIT).execute(until="promote"), []
    monkeypatch.setattr(MeshHook, "session", wait_for_warehouse)
    assert not run.execute().ok
    assert (alerts_before, heard(server)) == ([[], ["run_failure"]], ["run_failure"])


def test_what_follows_a_timeout_has_a_limit_too(monkeypatch):
    monkeypatch.setattr(stops_module, "_OVERTIME", timedelta(seconds=0.2))
    stops = Stops()
    with stops.taking_timeout(AN_HOUR):
        for work in (lambda: signal.raise_signal(signal.SIGALRM), lambda: time.sleep(60)):
            with pytest.raises(AirflowTaskTimeout), stops.allowed():
                work()
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
