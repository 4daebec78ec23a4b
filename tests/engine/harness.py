"""A project with a source table, driven from the command line or step by step as a DAG drives it."""

import copy
import shutil
from contextlib import contextmanager
from uuid import uuid4

from airflow_provider_mesh.core import graph, selectors
from airflow_provider_mesh.core.execution.audit import audit
from airflow_provider_mesh.core.execution.build import build
from airflow_provider_mesh.core.execution.job import Job
from airflow_provider_mesh.core.execution.promote import promote
from airflow_provider_mesh.core.ordering import order_audits
from airflow_provider_mesh.core.planning.plan import plan, start
from airflow_provider_mesh.core.planning.request import Request
from airflow_provider_mesh.core.project.config import load_config
from airflow_provider_mesh.core.project.loader import load_project
from airflow_provider_mesh.core.session import open_session
from airflow_provider_mesh.core.time.moments import read_start
from airflow_provider_mesh.core.time.spans import DAY, Span, instant
from tests.conformance.player import DEFAULT_CONFIG, Player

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
        self.write({"config.yaml": DEFAULT_CONFIG + config})
        self.sql(
            "CREATE SCHEMA raw; CREATE TABLE raw.events AS "
            "SELECT n::INT AS id, DATE '2023-12-31' + n::INT AS day, n::INT AS v FROM range(1, 61) AS t(n)"
        )

    def copy(self, folder):
        twin = copy.copy(self)
        twin.folder = shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return twin

    def model(self, name, query, kind="FULL", more=""):
        self.write({f"models/{name}.sql": f"MODEL (name s.{name}, kind {kind}{more and ', '}{more});\n{query}"})

    def daily(self, name, value="v", source="raw.events", options="", more=""):
        self.model(name, f"SELECT id, day, {value} AS v FROM {source} WHERE {IN_BATCH}", by_time(options), more)

    def plan(self, day, arguments="", **expected):
        return self.run(f"plan {arguments} --auto-apply --execution-time {date(day)}", **expected)

    def load(self, day, arguments="", **expected):
        return self.run(f"run {arguments} --execution-time {date(day)}", **expected)

    def dag(self, day, **request):
        return DagRun(self, day, **request).build().promote()

    def backfill(self, day, window, **request):
        return self.dag(day, until=window.end, recompute=window, scheduled=False, **request)

    def values(self, table, column="v"):
        with self._connect("warehouse.duckdb") as connection:
            return [value for (value,) in connection.execute(f"SELECT {column} FROM {table} ORDER BY ALL").fetchall()]

    def tables(self, schema="mesh__s"):
        return self.values(f"information_schema.tables WHERE table_schema = '{schema}'", "table_name")

    @contextmanager
    def session(self):
        with open_session(load_config(self.folder)) as session:
            yield session


class DagRun:
    """Planned as it is made. Every later step opens the warehouse anew, as a task does."""

    def __init__(self, shop, day, dag="x", run_id=None, **request):
        self.shop, self.id = shop, run_id or f"run_{uuid4().hex[:12]}"
        self.outcomes, self.failed, self.promotion = [], set(), None
        request = Request(run_id=self.id, now=at(day), dag=dag, **request)
        with shop.session() as session:
            project = load_project(session.config)
            self.plan = plan(session, request, project)
            start(session, self.plan)
        self._orders = order_audits(project.models)
        parents = dict.fromkeys(project.problems, ()) | {name: one.parents for name, one in project.models.items()}
        chosen = selectors.choose(request.select, request.exclude, parents, {})
        after = {name: order.after for name, order in self._orders.items()}
        self._tasks = {name: (*parents[name], *after.get(name, ())) for name in chosen}

    def build(self, attempt=0):
        """Only a clear runs the tasks for which the plan saw no work."""
        busy = {*self.plan.forecast.builds, *self.plan.forecast.audits, *self.plan.run.refused}
        stopped = set()
        for name in graph.in_order(self._tasks):
            if stopped & set(self._tasks[name]) or ((attempt or name in busy) and not self._passes(name, attempt)):
                stopped.add(name)
        for name, order in self._orders.items():
            for label, reads in order.late.items():
                if not stopped & {name, *reads}:
                    self._step(audit, name, [label])
        return self

    def promote(self, **options):
        with self.shop.session() as session:
            untasked = Job(session, self.id).lineup.keys() - self._tasks.keys()
            self.promotion = promote(session, self.id, failed=self.failed, untasked=untasked, **options)
        self.outcomes += self.promotion.outcomes
        return self

    @property
    def failures(self):
        return [failure for outcome in self.outcomes for failure in outcome.failures]

    @property
    def causes(self):
        return "\n".join(f"{failure.subject}: {failure.cause}" for failure in self.failures)

    @property
    def built(self):
        return {outcome.model: list(outcome.built) for outcome in self.outcomes if outcome.built}

    def _passes(self, name, attempt):
        self.failed.discard(name)
        built = self._step(build, name, attempt=attempt)
        return not built.failed and not (built.awaits_audit and self._step(audit, name).failed)

    def _step(self, verb, name, *arguments, **options):
        with self.shop.session() as session:
            outcome = verb(Job(session, self.id), name, *arguments, **options)
        self.outcomes.append(outcome)
        if outcome.failed:
            self.failed.add(name)
        return outcome
