"""After `kill -9` at any moment, doing it again gives what an undisturbed run gives.

MESH_KILLS=200 sets how many kills each warehouse gets.
"""

import multiprocessing
import os
import random
import shlex
import sys
import time
from itertools import count, cycle

import pytest

from airflow_provider_mesh.cli import main
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.postgres.player import PostgresPlayer

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("MESH_KILLS", "14"))
IN_BATCH = "day BETWEEN @start_date AND @end_date"
MODELS = {
    "events": (
        "INCREMENTAL_BY_TIME_RANGE (time_column day, lookback 1, batch_size 2), audits (forall(criteria := v > 0))",
        f"SELECT id, day, v * {{factor}} AS v FROM raw.events WHERE {IN_BATCH}",
    ),
    "seen": ("VIEW", "SELECT id, day, v FROM s.events"),
    "running": (
        "INCREMENTAL_BY_TIME_RANGE (time_column day)",
        "SELECT day, (SUM(v) + COALESCE((SELECT MAX(r.v) FROM s.running AS r WHERE r.day < @start_date), 0))::INT AS v "
        f"FROM s.seen WHERE {IN_BATCH} GROUP BY day",
    ),
    "latest": (
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key k, batch_size 1)",
        f"SELECT id % 2 AS k, MAX(v) AS v FROM s.events WHERE {IN_BATCH} GROUP BY 1",
    ),
    "journal": ("INCREMENTAL_UNMANAGED (batch_size 1)", f"SELECT id, v{{added}} FROM raw.events WHERE {IN_BATCH}"),
    "history": ("SCD_TYPE_2_BY_COLUMN (unique_key k, columns [v])", "SELECT k, v FROM s.latest"),
    "total": ("FULL", "SELECT MAX(v) AS v FROM s.running"),
}
SOURCE = """
    CREATE SCHEMA raw;
    CREATE TABLE raw.events AS SELECT n::INT AS id, DATE '2024-01-01' + (n % 9)::INT AS day, n::INT AS v
    FROM generate_series(1, 45) AS numbers(n)
"""
# What changes first, and the command. The first of them also creates the state.
STEPS = [
    ({"factor": 1, "added": ""}, "plan --auto-apply --execution-time 2024-01-04"),
    ("UPDATE raw.events SET v = v + 100 WHERE day = '2024-01-03'", "run --execution-time 2024-01-06"),
    (
        "UPDATE raw.events SET v = v + 7 WHERE day = '2024-01-02'",
        "plan --auto-apply --execution-time 2024-01-06 --restate-model s.events --start 2024-01-02 --end 2024-01-02",
    ),
    ({"factor": 2, "added": ""}, "plan dev --auto-apply --execution-time 2024-01-06"),
    ({"factor": 2, "added": ", day"}, "plan --auto-apply --execution-time 2024-01-07"),
    (None, "janitor --ignore-ttl"),
    (None, "run --execution-time 2024-01-09"),
]

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "airflow_provider_mesh.cli.work", "airflow_provider_mesh.cli.building"])


def command(folder, arguments, env):
    os.environ.update(env)
    with open(os.devnull, "w") as sys.stdout:  # noqa: PTH123
        sys.exit(main(["-p", str(folder), *shlex.split(arguments)]))


def attempt(player, arguments, patience=None):
    """The exit status, which is -9 if the patience ran out."""
    process = PROCESSES.Process(target=command, args=(player.folder, arguments, getattr(player, "env", {})))
    process.start()
    process.join(patience)
    process.kill()
    process.join()
    return process.exitcode


def prepare(player, change):
    if isinstance(change, str):
        player.sql(change)
    elif change:
        model = "MODEL (name s.{}, kind {}); {}"
        player.write({f"models/{n}.sql": model.format(n, kind, q.format(**change)) for n, (kind, q) in MODELS.items()})


def published(player):
    return {name: sorted(player.rows(f"SELECT * FROM s.{name}"), key=str) for name in MODELS}


@pytest.mark.parametrize("warehouse", ["duckdb", "postgres"])
def test_kills(warehouse, tmp_path, request):
    folders = (tmp_path / str(number) / "project" for number in count())

    def new_project():
        server = request.getfixturevalue("postgres") if warehouse == "postgres" else None
        player = PostgresPlayer(next(folders), server) if server else Player(next(folders))
        player.write({"config.yaml": DEFAULT_CONFIG})
        player.sql(SOURCE)
        return player

    player, undisturbed = new_project(), []
    attempt(player, "--version")
    for change, arguments in STEPS:
        prepare(player, change)
        began = time.monotonic()
        assert attempt(player, arguments) == 0
        undisturbed.append((time.monotonic() - began, published(player)))

    chance, kills = random.Random(warehouse), 0
    for number, (change, arguments) in cycle(enumerate(STEPS)):
        if number == 0 and kills >= KILLS:
            break
        player = new_project() if number == 0 else player
        prepare(player, change)
        seconds, expected = undisturbed[number]
        for _ in range(3):
            status = attempt(player, arguments, seconds * chance.uniform(0.15, 1))
            assert status in (0, -9), arguments
            kills += status == -9
        assert attempt(player, arguments) == 0, arguments
        assert published(player) == expected, arguments
    print(f"{kills} kills on {warehouse}")
