"""A project of every kind that keeps state, with four threads, and commands in processes of their own."""

import multiprocessing
import os
import shlex
import sys

from airflow_provider_mesh.cli import main
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.postgres.player import PostgresPlayer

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
    # These are built side by side, and each marks their one reader as stale.
    **{
        f"part_{n}": (
            "INCREMENTAL_BY_TIME_RANGE (time_column day, lookback 2, batch_size 2)",
            f"SELECT id, day, v FROM raw.events WHERE id % 3 = {n} AND {IN_BATCH}",
        )
        for n in range(3)
    },
    "parts": (
        "INCREMENTAL_BY_TIME_RANGE (time_column day)",
        " UNION ALL ".join(f"SELECT id, day, v FROM s.part_{n} WHERE {IN_BATCH}" for n in range(3)),
    ),
}
SOURCE = """
    CREATE SCHEMA raw;
    CREATE TABLE raw.events AS SELECT n::INT AS id, DATE '2024-01-01' + (n % 9)::INT AS day, n::INT AS v
    FROM generate_series(1, 45) AS numbers(n)
"""

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "airflow_provider_mesh.core.api"])


def new_player(folder, server):
    player = PostgresPlayer(folder, server) if server else Player(folder)
    player.write({"config.yaml": DEFAULT_CONFIG})
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("connection: {", "connection: {concurrent_tasks: 4, "))
    player.sql(SOURCE)
    return player


def write_models(player, **change):
    model = "MODEL (name s.{}, kind {}); {}"
    player.write({f"models/{n}.sql": model.format(n, kind, q.format(**change)) for n, (kind, q) in MODELS.items()})


def published(player):
    return {name: sorted(player.rows(f"SELECT * FROM s.{name}"), key=str) for name in MODELS}


def start(player, target, *arguments):
    """Calls `target(folder, *arguments)`, whose result is the exit status."""
    process = PROCESSES.Process(target=_call, args=(getattr(player, "env", {}), target, player.folder, *arguments))
    process.start()
    return process


def mesh(folder, arguments):
    return main(["-p", str(folder), *shlex.split(arguments)])


def _call(env, target, *arguments):
    os.environ.update(env)
    with open(os.devnull, "w") as sys.stdout:  # noqa: PTH123
        sys.exit(target(*arguments))
