"""A task's timeout is alerted as a timeout, at whatever line it comes."""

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
from datetime import timedelta
from unittest import mock

import msgspec
import pytest

import tests.dag.driver  # noqa: F401  # isort: skip - it gives Airflow a home before importing it

from airflow.sdk.execution_time.comms import CommsDecoder, GetVariable

from airflow_provider_mesh.compat import AirflowTaskTimeout
from airflow_provider_mesh.operators.stops import Stops
from tests.alerts.support import heard
from tests.dag.test_asset_updates import POSITIVE, emitted
from tests.engine.harness import Shop
from tests.servers import Webhook

AN_HOUR = timedelta(hours=1)
LIMIT = {"execution_timeout": AN_HOUR}
LINES_TRIED = int(os.environ.get("MESH_TIMEOUT_LINES", "8"))
CAUSE = "has passed its execution_timeout of 1:00:00"


@pytest.fixture
def server():
    with Webhook() as running:
        yield running


@pytest.fixture
def shop(tmp_path, server):
    shop = Shop(tmp_path, f"notification_targets: [{{type: webhook, url: '{server.url}'}}]")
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


def test_a_stop_that_is_swallowed_still_ends_the_block():
    stops = Stops()
    with pytest.raises(AirflowTaskTimeout), stops.taking_timeout(AN_HOUR), stops.allowed():  # noqa: SIM117
        with pytest.raises(AirflowTaskTimeout):
            signal.raise_signal(signal.SIGALRM)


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
