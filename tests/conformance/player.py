"""Plays a scenario against the command line, in this process. README.md has the format."""

import contextlib
import io
import shlex
import sys
import time
from pathlib import Path

import duckdb
import pytest
import yaml

from airflow_provider_mesh.cli import main
from tests.conformance.rows import differences, fetch, is_ordered

DEFAULT_CONFIG = """\
gateways:
  local:
    connection: {type: duckdb, database: warehouse.duckdb}
default_gateway: local
model_defaults:
  dialect: duckdb
  start: 2024-01-01
"""
TERMINAL = {"TZ": "UTC", "NO_COLOR": "1", "COLUMNS": "200"}
MESH = [sys.executable, "-c", "import sys; from airflow_provider_mesh.cli import main; sys.exit(main())"]
ACTIONS = ("sql", "write", "delete", "run", "query")


def play(scenario, folder, player=None):
    """Play a scenario (a path, YAML text or a mapping) in `folder`, and return the player to go on with."""
    if isinstance(scenario, Path):
        scenario = scenario.read_text(encoding="utf-8")
    if isinstance(scenario, str):
        scenario = yaml.safe_load(scenario)
    assert set(scenario) <= {"about", "default_config", "files", "steps"}, f"unknown key among {list(scenario)}"

    player = player or Player(folder)
    files = scenario.get("files", {})
    if scenario.get("default_config") and not {"config.yaml", "config.yml"} & set(files):
        player.write({"config.yaml": DEFAULT_CONFIG})
    player.write(files)
    for number, step in enumerate(scenario["steps"], 1):
        try:
            player.step(step)
        except Exception as error:
            error.add_note(f"{scenario.get('about', '')}\nstep {number}: {step}\nlatest output:\n{player.output}")
            raise
    return player


class Player:
    """A project folder, with one method for each kind of step."""

    missing = (duckdb.CatalogException, duckdb.BinderException)

    def __init__(self, folder):
        self.folder = folder
        self.output = ""

    def step(self, step):
        [action] = [key for key in step if key in ACTIONS]
        options = dict(step)
        getattr(self, action)(options.pop(action), **options)

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    def delete(self, names):
        for name in names:
            (self.folder / name).unlink()

    def run(self, arguments, ok=True, mentions=(), omits=(), env=None):
        with self._terminal(env or {}):
            status = main(shlex.split(arguments))
        assert (status == 0) == ok, f"exit status {status}\n{self.output}"
        for word in mentions:
            assert word.lower() in self.output.lower(), f"the output does not mention {word!r}"
        for word in omits:
            assert word.lower() not in self.output.lower(), f"the output mentions {word!r}"
        return self.output

    def sql(self, statements, database="warehouse.duckdb"):
        with self._connect(database) as connection:
            connection.execute(statements).fetchall()

    def rows(self, query, database="warehouse.duckdb"):
        with self._connect(database) as connection:
            return fetch(connection, query)

    def query(self, query, rows=None, ok=True, database="warehouse.duckdb"):
        assert rows is not None or not ok, "a query step needs `rows` or `ok: false`"
        try:
            found = self.rows(query, database)
        except self.missing:
            if ok:
                raise
            return
        assert ok, f"expected a missing view or column, but found {found}"
        problems = differences(rows, found, ordered=is_ordered(query))
        assert not problems, "\n".join(problems)

    @contextlib.contextmanager
    def _connect(self, database):
        settings = {"autoinstall_known_extensions": False, "threads": 1}
        with duckdb.connect(self.folder / database, config=settings) as connection:
            connection.execute("SET TimeZone = 'UTC'").fetchall()
            yield connection

    @contextlib.contextmanager
    def _terminal(self, env):
        screen = io.StringIO()
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(self.folder)
                for name, value in (TERMINAL | env).items():
                    patch.setenv(name, str(value))
                time.tzset()
                patch.setattr("sys.stdin", io.StringIO())
                patch.setattr("sys.stdout", screen)
                patch.setattr("sys.stderr", screen)
                yield
        finally:
            time.tzset()
            self.output = screen.getvalue()
