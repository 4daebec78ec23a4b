"""A project's folder, its warehouse and its scheduler, used only as a person could use them."""

import io
import json
import logging
import os
import shlex
import traceback
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from typing import ClassVar, NamedTuple
from unittest import mock

from airflow_provider_mesh.cli import main
from tests.dag.driver import Scheduler, clock
from tests.simulator import times
from tests.simulator.files import CONFIG
from tests.simulator.record import Alert, Observation, Status
from tests.simulator.warehouses import DuckDB, Postgres


class Outcome(NamedTuple):
    ok: bool
    output: str


class Inbox:
    """The project's notification target."""

    alerts: ClassVar[list] = []

    def send(self, alert, text):
        event = alert.event
        for failure in event.failures:
            span = (failure.span.start, failure.span.end) if failure.span else None
            self.alerts.append(Alert(event.kind, event.environment, failure.subject, failure.audit, span))


class Installation:
    def __init__(self, home, server=None):
        self.home, self.folder = home, home / "project"
        self.folder.mkdir()
        self.warehouse = Postgres(server) if server else DuckDB(self.folder)
        self.scheduler = Scheduler(self.folder)
        self._files, self._sources = {}, {}
        Inbox.alerts.clear()
        self.write({"config.yaml": CONFIG.format(connection=self.warehouse.connection)})

    @contextmanager
    def isolated(self):
        """Keeps the developer's own config, alert memory and caches out."""
        folders = {name: str(self.home / name) for name in ("SQLMESH_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")}
        with mock.patch.dict(os.environ, folders, NO_COLOR="1", COLUMNS="200"), chdir(self.folder):
            yield

    def write(self, files):
        """Returns the files that have changed."""
        changed = {name: text for name, text in files.items() if self._files.get(name) != text}
        for name, text in changed.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        self._files |= changed
        return changed

    def fill(self, sources):
        if changed := {name: rows for name, rows in sources.items() if self._sources.get(name) != rows}:
            self.warehouse.fill(changed)
        self._sources = sources

    def mesh(self, arguments, now):
        screen = io.StringIO()
        with clock(now), _terminal(screen):
            try:
                ok = main(shlex.split(arguments)) == 0
            except Exception:
                ok = False
                traceback.print_exc()
        return Outcome(ok, screen.getvalue())

    def edited(self, names, now):
        """The class of each edit that a dry run finds, by model. None if it refuses the files."""
        ok, output = self.mesh(f"plan --dry-run --json{allowing_loss(names)}", now)
        if not ok:
            return None
        return {edit["model"]: edit["category"] for edit in _json(output)["changes"] if edit["change"] == "direct"}

    def observe(self, models, now):
        ok, output = self.mesh("status --json", now)
        report = _json(output) if ok else []
        rows, columns = self.warehouse.read(name for name, model in models.items() if model.kind != "embedded")
        status = {
            entry["model"]: _status(entry, models[entry["model"]]) for entry in report if entry["model"] in models
        }
        return Observation(rows, columns, status, report)

    def take_alerts(self):
        alerts, Inbox.alerts[:] = list(Inbox.alerts), []
        return alerts


def allowing_loss(names):
    return "".join(f" --allow-destructive-model {name}" for name in names)


@contextmanager
def _terminal(screen):
    # Importing Airflow has set up logging, which a real `mesh` never does.
    no_handlers = mock.patch.object(logging.getLogger(), "handlers", [])
    with redirect_stdout(screen), redirect_stderr(screen), mock.patch("sys.stdin", io.StringIO()), no_handlers:
        yield


def _json(output):
    """Warnings may come before it and after it."""
    lines = output.splitlines()
    first = next(number for number, line in enumerate(lines) if line.startswith(("{", "[")))
    return json.JSONDecoder().raw_decode("\n".join(lines[first:]))[0]


def _status(entry, model):
    held = entry["held"] or {}
    return Status(
        state=entry["state"],
        until=entry["loaded_until"] or times.floor(times.moment(model.start), model.cron),
        gaps=[tuple(gap) for gap in entry["gaps"]],
        waits_for=entry.get("waits_for", ""),
        failing={verdict["audit"]: verdict.get("rows", 0) for verdict in held.get("verdicts", ())},
        held=tuple(held["span"] or (0, times.FOREVER)) if held.get("of_published_version") else None,
    )
