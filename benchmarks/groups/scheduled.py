"""One DAG run, and a backfill, on a real scheduler. They share their stacks, which are slow to start."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import Shell
from benchmarks.dag_tools import EMPTY, GENERATOR, SINGLE_TASK, TASKS, WARM_UP, WATCHER, DagTool
from benchmarks.environments import Environment
from benchmarks.project import HISTORY, Project
from benchmarks.results import Results, progress
from benchmarks.settings import Settings
from benchmarks.stack import Stack
from benchmarks.warehouse import Warehouse
from tests.postgres.server import PostgresServer, running_postgres

# Workers keep the memory that earlier runs made them take, so the lightest DAG goes first.
_STACKS = {"mesh": (SINGLE_TASK, TASKS, EMPTY), "cosmos": (WATCHER,), "generator": (GENERATOR,)}
# The generator's tasks skip the days that are already loaded.
_BACKFILLING = (TASKS, SINGLE_TASK, WATCHER)


def measure(settings: Settings) -> Iterator[Results]:
    contest = _Contest(settings)
    with running_postgres() as postgres:
        for name, candidates in _STACKS.items():
            tools = [tool for tool in candidates if contest.works_of(tool)]
            if tools and name not in settings.without:
                with contest.results.attempt([tool.title for tool in tools], contest.works_of(tools[0])):
                    contest.hold(Environment(settings.work, name), tools, postgres)
    yield contest.results


class _Contest:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._sizes = settings, settings.sizes
        self._project = Project.generate(self._sizes.dag_models)
        self._run = f"One DAG run, {self._sizes.dag_models} models"
        self._backfill = f"{self._sizes.backfill_days}-day backfill, {self._sizes.dag_models} models"
        self.results = Results([self._run, self._backfill])

    def works_of(self, tool: DagTool) -> list[str]:
        groups = self._settings.groups
        return [self._run] * ("run" in groups) + [self._backfill] * ("backfill" in groups and tool in _BACKFILLING)

    def hold(self, environment: Environment, tools: list[DagTool], postgres: PostgresServer) -> None:
        progress(f"starting Airflow for {environment.name}")
        folder = self._settings.folder("scheduled", environment.name)
        warehouses = {tool: self._prepare(tool, environment, folder) for tool in tools}
        with Stack(environment, folder, postgres, self._settings.timeout) as stack:
            stack.api("POST", "pools", {"name": "duckdb", "slots": 1})
            for dag_id in (WARM_UP, *(tool.dag_id for tool in tools)):
                stack.open(dag_id)
            stack.time_run(WARM_UP, 0)
            for tool, warehouse in warehouses.items():
                # The backfill comes first, so that the run finds the tool's own caches warm.
                for work, time in ((self._backfill, self._time_backfill), (self._run, self._time_run)):
                    if work in self.works_of(tool):
                        with self.results.attempt([tool.title], [work]):
                            time(stack, tool, warehouse)

    def _prepare(self, tool: DagTool, environment: Environment, folder: Path) -> Warehouse:
        root = tool.deploy(self._project, folder)
        warehouse = Warehouse(root.parent, self._project)
        if tool is not EMPTY:
            warehouse.fill()
            tool.load_history(Shell(environment, root, self._settings.timeout))
        return warehouse

    def _time_run(self, stack: Stack, tool: DagTool, warehouse: Warehouse) -> None:
        cost = stack.time_run(tool.dag_id, HISTORY)
        if tool is not EMPTY:
            warehouse.check(HISTORY + 1)
        self.results.add(self._run, tool.title, cost)

    def _time_backfill(self, stack: Stack, tool: DagTool, warehouse: Warehouse) -> None:
        days = self._sizes.backfill_days
        ways = {tool.title: stack.time_backfill}
        if tool is WATCHER:
            # Airflow's backfill is a run for each day, but a dbt user who knows better can trigger one for them all.
            ways[f"{tool.title}, one run for the window"] = stack.time_run
        for title, time in ways.items():
            with self.results.attempt([title], [self._backfill]):
                warehouse.correct(days)
                cost = time(tool.dag_id, HISTORY - days, days)
                warehouse.check()
                self.results.add(self._backfill, title, cost)
