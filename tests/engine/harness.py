"""A project with a source table, driven from the command line or by its DAG."""

import copy
import shutil
from contextlib import contextmanager

import msgspec

from airflow_provider_mesh.core.common.time.moments import read_start
from airflow_provider_mesh.core.common.time.spans import DAY, Span, instant, union
from airflow_provider_mesh.core.execution.results import Outcome
from airflow_provider_mesh.core.execution.session import open_session
from airflow_provider_mesh.core.loaders.config.config import load_config
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.dag.driver import Run, Scheduler

IN_BATCH = "day BETWEEN @start_date AND @end_date"
_NEW_YEAR = read_start("2024-01-01", 0)


def at(day):
    """Midnight at the start of that day of January 2024."""
    return _NEW_YEAR + round((day - 1) * DAY)


def date(day):
    return str(instant(at(day)).date())


def days(first, last=None):
    return Span(at(first), at((last or first) + 1))


def by_time(options=""):
    return f"INCREMENTAL_BY_TIME_RANGE (time_column day{options and ', '}{options})"


class Shop(Player):
    """`raw.events` starts with one row for each of the first 60 days of 2024, with the day's number as id and v."""

    def __init__(self, folder, config=""):
        super().__init__(folder)
        self.scheduler = Scheduler(folder, ShopRun)
        self.write({"config.yaml": DEFAULT_CONFIG + config})
        self.sql(
            "CREATE SCHEMA raw; CREATE TABLE raw.events AS "
            "SELECT n::INT AS id, DATE '2023-12-31' + n::INT AS day, n::INT AS v FROM range(1, 61) AS t(n)"
        )

    @classmethod
    def alerting(cls, folder, webhook, config=""):
        """A shop whose one notification target is that webhook."""
        return cls(folder, f"notification_targets: [{{type: webhook, url: '{webhook.url}'}}]\n{config}")

    def copy(self, folder):
        twin = copy.copy(self)
        twin.folder = shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        twin.scheduler = Scheduler(folder, ShopRun)
        twin.scheduler.runs.update(self.scheduler.runs)
        twin.scheduler.variables.update(self.scheduler.variables)
        return twin

    def model(self, name, query, kind="FULL", more=""):
        self.write({f"models/{name}.sql": f"MODEL (name s.{name}, kind {kind}{more and ', '}{more});\n{query}"})

    def daily(self, name, value="v", source="raw.events", options="", more=""):
        self.model(name, f"SELECT id, day, {value} AS v FROM {source} WHERE {IN_BATCH}", by_time(options), more)

    def plan(self, day, arguments="", **expected):
        return self.run(f"plan {arguments} --auto-apply --execution-time {date(day)}", **expected)

    def load(self, day, arguments="", **expected):
        return self.run(f"run {arguments} --execution-time {date(day)}", **expected)

    def start(self, day, **arguments):
        """Creates a DAG run and executes nothing. It takes the arguments of `Scheduler.start`."""
        return self.scheduler.start(at(day), **arguments)

    def dag(self, day, **arguments):
        return self.start(day, **arguments).execute()

    def trigger(self, day, **conf):
        return self.dag(day, run_type="manual", conf=conf)

    def backfill(self, day, window, **arguments):
        return self.dag(day, run_type="backfill", interval=window, **arguments)

    def values(self, table, column="v"):
        with self._connect("warehouse.duckdb") as connection:
            return [value for (value,) in connection.execute(f"SELECT {column} FROM {table} ORDER BY ALL").fetchall()]

    def tables(self, schema="mesh__s"):
        return self.values(f"information_schema.tables WHERE table_schema = '{schema}'", "table_name")

    @contextmanager
    def session(self):
        with open_session(load_config(self.folder)) as session:
            yield session


class ShopRun(Run):
    """A DAG run, with what its tasks left in their XComs. The work that `promote` did counts like any other."""

    @property
    def outcomes(self):
        ended = [task_id for task_id, state in self.states.items() if state in ("success", "failed")]
        left = [*(self.xcom(task_id, "outcome") for task_id in ended), *self._promoted.get("outcomes", ())]
        return [msgspec.convert(outcome, Outcome) for outcome in left if outcome]

    @property
    def failures(self):
        return [failure for outcome in self.outcomes for failure in outcome.failures]

    @property
    def failed(self):
        return {outcome.model for outcome in self.outcomes if outcome.failed}

    @property
    def causes(self):
        """Empty only if nothing went wrong: a task may be red without having left a cause."""
        told = "\n".join(f"{failure.subject}: {failure.cause}" for failure in self.failures)
        return told or (self.log if "failed" in self.states.values() else "")

    @property
    def built(self):
        spans = {}
        for outcome in self.outcomes:
            if outcome.built:
                spans[outcome.model] = list(union(spans.get(outcome.model, ()), outcome.built))
        return spans

    @property
    def changes(self):
        return tuple(self.xcom("plan", "planned")["changes"])

    @property
    def published(self):
        return tuple(self._promoted["published"])

    @property
    def withheld(self):
        return set(self._promoted["withheld"])

    @property
    def was_stale(self):
        return "have changed since this run's plan" in self.log

    @property
    def _promoted(self):
        return self.xcom("promote", "promoted") or {}
