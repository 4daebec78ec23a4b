"""One project with its warehouse, its Airflow and its alert targets. It works with release 0.1.0 and with this one."""

import hashlib
import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path

from tests.conformance.player import Player
from tests.dag.driver import Scheduler, clock
from tests.postgres.player import PostgresPlayer
from tests.postgres.server import PASSWORD
from tests.upgrade.inbox import RECEIVED

RECORDED = Path(__file__).with_name("recorded")
_ALERT_TIME = re.compile(r'"\d{4}-\d\d-\d\dT[\d:.]+Z"')


def at(day, hour=0):
    """That hour of that day of January 2024."""
    return int(datetime(2024, 1, day, hour, tzinfo=UTC).timestamp())


class Installation:
    def __init__(self, folder, server=None):
        folder.mkdir()
        self.warehouse = "postgres" if server else "duckdb"
        self.player = PostgresPlayer(folder, server) if server else Player(folder)
        self.player.env = {"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
        self.player.env |= {"PG_PORT": str(server.port), "PG_PASSWORD": PASSWORD} if server else {}
        self.scheduler = Scheduler(folder)
        self.variables = self.scheduler.variables
        RECEIVED.clear()

    @property
    def alert_folder(self):
        """Where 0.1.0's command line keeps this project's alert memory."""
        key = json.dumps([str(self.scheduler.folder), "local"], separators=(",", ":"), ensure_ascii=False)
        name = hashlib.sha256(key.encode()).hexdigest()[:20]
        return Path(os.environ["XDG_STATE_HOME"], "airflow-provider-mesh", name)

    def mesh(self, arguments, now, **expected):
        with clock(now):
            return self.player.run(arguments, **expected)

    def start(self, now, **arguments):
        return self.scheduler.start(now, dag_id="shop", **arguments)

    def sql(self, statements):
        self.player.sql(statements)

    def rows(self, query):
        return sorted(map(tuple, self.player.rows(query)), key=str)

    def alerts(self):
        """What each target has received since the last call."""
        received = dict(RECEIVED)
        RECEIVED.clear()
        return received

    def restore(self, moment):
        """Puts back what 0.1.0 left at that moment, and returns its latest DAG run."""
        recording = RECORDED / f"{moment}_on_{self.warehouse}"
        left = json.loads(Path(f"{recording}.json").read_text())
        self.player.write(left["files"])
        untranslated = {"dialect": "postgres"} if self.warehouse == "postgres" else {}
        self.player.sql(f"BEGIN; {Path(f'{recording}.sql').read_text()} COMMIT", **untranslated)
        self.variables.update(_just_now(left["variables"]))
        self.alert_folder.mkdir(parents=True)
        for name, text in _just_now(left["alert_memory"]).items():
            (self.alert_folder / name).write_text(text)
        run = self.start(left["run"]["now"], run_id=left["run"]["id"])
        assert run.instances.keys() == left["run"]["tasks"].keys()
        for task_id, fields in left["run"]["tasks"].items():
            vars(run.instances[task_id]).update(fields)
        return run


def _just_now(records):
    """Alerts go by the real time, so a recording would otherwise age into reminders, and then be forgotten."""
    now = datetime.now(UTC).strftime('"%Y-%m-%dT%H:%M:%SZ"')
    return {key: _ALERT_TIME.sub(now, text) for key, text in records.items()}
