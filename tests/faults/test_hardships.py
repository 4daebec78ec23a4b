"""The machine, or the source, lets us down."""

import os
import resource
import signal
import subprocess
import threading
from contextlib import closing

import pytest

from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY
from tests.conformance.player import DEFAULT_CONFIG, MESH, Player

SALES = """
    MODEL (name shop.sales, kind INCREMENTAL_BY_TIME_RANGE (time_column day, lookback 1));
    SELECT day, md5(n::TEXT) AS filler FROM raw.days, range(size) AS t(n) WHERE day BETWEEN @start_date AND @end_date
"""
COUNTS = "SELECT COUNT(*) FROM shop.sales GROUP BY day ORDER BY day"
RUN = "run --execution-time 2024-01-04"


@pytest.fixture
def shop(tmp_path):
    player = Player(tmp_path)
    player.write({"config.yaml": DEFAULT_CONFIG, "models/sales.sql": SALES})
    player.sql(
        "CREATE SCHEMA raw; CREATE TABLE raw.days AS "
        "SELECT DATE '2024-01-01' + range::INT AS day, 5 AS size FROM range(3)"
    )
    player.run("plan --auto-apply --execution-time 2024-01-03")
    return player


def test_a_disk_with_no_room_loses_nothing(shop):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    shop.sql("UPDATE raw.days SET size = 200000")
    room = (shop.folder / "warehouse.duckdb").stat().st_size
    done = subprocess.run(
        [*MESH, *RUN.split()], cwd=shop.folder, preexec_fn=limit_file_size, capture_output=True, text=True
    )
    assert (done.returncode, "File too large" in done.stderr, "Traceback" in done.stderr) == (1, True, False), (
        done.stderr
    )
    shop.query(COUNTS, [[5], [5]])
    shop.run(RUN)
    shop.query(COUNTS, [[5], [200000], [200000]])


def test_a_source_that_vanishes_loses_nothing(shop):
    shop.sql("ALTER TABLE raw.days RENAME TO gone")
    shop.run(RUN, ok=False, mentions=["models/sales.sql:3", "days"])
    shop.query(COUNTS, [[5], [5]])
    shop.sql("ALTER TABLE raw.gone RENAME TO days")
    shop.run(RUN)
    shop.query(COUNTS, [[5], [5], [5]])


@pytest.mark.parametrize("stop", [signal.SIGALRM, signal.SIGINT])
def test_a_signal_stops_a_long_query(tmp_path, stop):
    def time_out(*_):
        raise TimeoutError

    previous = signal.signal(stop, time_out)
    try:
        for _ in range(8):
            with closing(IN_MEMORY.open(tmp_path)) as warehouse, pytest.raises(TimeoutError):
                threading.Timer(0.1, os.kill, [os.getpid(), stop]).start()
                warehouse.execute("CREATE TABLE t AS SELECT SUM(hash(n)) FROM range(1e14::BIGINT) AS t(n)")
    finally:
        signal.signal(stop, previous)
