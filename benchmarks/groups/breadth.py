"""The other things that a user waits for, and how the cost grows with the project."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import chores
from benchmarks.commands import Shell
from benchmarks.environments import Environment
from benchmarks.formats import mesh_config, write_files
from benchmarks.results import BenchmarkError, Cost, Results
from benchmarks.settings import MESH, Settings
from benchmarks.warehouse import WAREHOUSE, connect
from demo.airflow import LOOPBACK
from tests.postgres.server import PASSWORD, running_postgres

_SETTINGS = """
linter: {enabled: true, rules: [ambiguousorinvalidcolumn, invalidselectstarexpansion]}
snapshot_ttl: in 1 second
"""


def measure(settings: Settings) -> Iterator[Results]:
    for number, chore in enumerate(chores.chores(settings.sizes)):
        yield _compare(settings, chore, f"breadth-{number}", (MESH, "sqlmesh"))


def measure_growth(settings: Settings) -> Iterator[Results]:
    for number, chore in enumerate(chores.growth(settings.sizes)):
        yield _compare(settings, chore, f"growth-{number}", (MESH,))


def _compare(settings: Settings, chore: chores.Chore, key: str, tools: tuple[str, ...]) -> Results:
    results = Results(works := [step.title for step in chore.steps if step.title])
    for tool in tools:
        if tool not in settings.without:
            with results.attempt([tool], works):
                for title, cost in _play(settings, chore, tool, settings.folder(key, tool)):
                    results.add(title, tool, cost)
    return results


def _play(settings: Settings, chore: chores.Chore, tool: str, folder: Path) -> Iterator[tuple[str, Cost]]:
    shell = Shell(Environment(settings.work, tool), folder / "project", settings.timeout)
    with ExitStack() as servers:
        connection: dict[str, Any] = {"type": "duckdb", "database": str(folder / WAREHOUSE)}
        opened: Any = partial(connect, folder)
        if chore.on_postgres:
            server = servers.enter_context(running_postgres())
            connection = {"type": "postgres", "host": LOOPBACK, "port": server.port, "user": "mesh"}
            connection |= {"password": PASSWORD, "database": server.new_database()}
            opened = partial(server.connect, connection["database"])
        write_files(shell.root, {"config.yaml": mesh_config(connection) + _SETTINGS})
        for step in chore.steps:
            write_files(shell.root, step.files)
            with opened() as warehouse:
                warehouse.execute(step.sql or "SELECT 1")
            cost = shell.run(tool, *step.command)
            with opened() as warehouse:
                if warehouse.execute(step.true_after).fetchall() != [(True,)]:
                    raise BenchmarkError(f"wrong rows after {tool} {step.command[0]}")
            if step.title:
                yield step.title, cost
