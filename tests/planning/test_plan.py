"""The planner, on a state in memory. No database is opened."""

import time

import duckdb
import msgspec
import pytest
from msgspec.structs import replace

from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.planning.plan import plan
from airflow_provider_mesh.core.planning.request import Deploy, Request, Restatement, Rollback
from airflow_provider_mesh.core.state.records import TableState
from airflow_provider_mesh.core.state.resolver import SchemaResolver
from airflow_provider_mesh.core.state.state import State
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.engine.harness import IN_BATCH, at, by_time, days


@pytest.fixture(autouse=True)
def no_database(monkeypatch):
    monkeypatch.delattr(duckdb, "connect")


class Planner(Player):
    def __init__(self, folder):
        super().__init__(folder)
        self.state, self.tables = State(), {}
        self.write({"config.yaml": DEFAULT_CONFIG})
        self.model("a", f"SELECT day, v FROM raw.events WHERE {IN_BATCH}", by_time("lookback 1"))
        self.model(
            "b", "SELECT day, SUM(v) OVER (ORDER BY day) AS v FROM s.a WHERE day BETWEEN @start_date - 2 AND @end_date"
        )

    def model(self, name, query, kind=None):
        self.write({f"models/{name}.sql": f"MODEL (name s.{name}, kind {kind or by_time()}); {query}"})

    def plan(self, day, **request):
        project = load_project(load_config(self.folder))
        schemas = SchemaResolver(project.files, "duckdb", self.tables)
        request = Request(run_id=f"day {day}", now=at(day), **request)
        return plan(project if isinstance(request.change, Deploy) else None, self.state, schemas, request)

    def publish(self, day):
        """Leaves the state as a deploy that went well would."""
        made = self.plan(day, change=Deploy())
        self.state.merge(made.changes)
        snapshots, earlier = self.state.snapshots(made.run.snapshots_id), self.state.environment("prod")
        for name, snapshot in snapshots.items():
            self.state.table_states.put(name, snapshot.version, TableState(created=True, loaded=(days(1, day - 1),)))
        published = replace(
            earlier, revision=earlier.revision + 1, snapshots_id=made.run.snapshots_id, views=(*snapshots,)
        )
        self.state.environments.put("", "prod", replace(published, previous=earlier.snapshots_id))
        return made


@pytest.fixture
def planner(tmp_path):
    return Planner(tmp_path)


def changed(made):
    return {change.model: f"{change.how} {change.category}" for change in made.model_changes}


def test_a_first_plan_lists_its_records_and_leaves_the_state_empty(planner):
    made = planner.plan(4, change=Deploy())
    assert made.forecast.builds == {"s.a": (days(1, 3),), "s.b": (days(1, 3),)}
    assert {table: len(records) for table, records in made.changes.items()} == {
        "definitions": 2, "lineups": 1, "versions": 2, "readers": 2, "notes": 1, "ledgers": 1
    }  # fmt: skip
    assert planner.state.changes == {}


def test_the_same_inputs_give_the_same_plan_whatever_the_clock_says(planner, monkeypatch):
    planner.publish(6)
    planner.model("a", f"SELECT day, v + 1 AS v FROM raw.events WHERE {IN_BATCH}")
    before, first = msgspec.json.encode(repr(planner.state.changes)), planner.plan(7, change=Deploy())
    monkeypatch.setattr(time, "time", lambda: 0.0)
    second = planner.plan(7, change=Deploy())
    assert (first.run, first.changes, first.forecast) == (second.run, second.changes, second.forecast)
    assert changed(first) == {"s.a": "direct breaking", "s.b": "indirect breaking"}
    assert msgspec.json.encode(repr(planner.state.changes)) == before


def test_a_tick_has_the_lookback_and_what_reads_it(planner):
    planner.publish(6)
    assert planner.plan(7).forecast.builds == {"s.a": (days(5, 6),), "s.b": (days(5, 6),)}
    assert planner.plan(6).forecast.builds == {}


def test_a_restatement_reaches_as_far_as_the_reader_looks_back(planner):
    planner.publish(9)
    made = planner.plan(9, restatement=Restatement(days(3), ("s.a",)))
    assert made.forecast.builds == {"s.a": (days(3),), "s.b": (days(3, 5),)}


def test_a_rollback_goes_back_to_the_earlier_tables(planner):
    first = planner.publish(4)
    planner.model("b", f"SELECT day, -v AS v FROM s.a WHERE {IN_BATCH}")
    planner.publish(4)
    made = planner.plan(4, change=Rollback())
    assert (made.run.snapshots_id, changed(made), made.forecast.builds) == (
        first.run.snapshots_id,
        {"s.b": "direct breaking"},
        {},
    )


@pytest.mark.parametrize("policy, changes", [(Policy.MANUAL, {"s.b": "removed breaking"}), (Policy.AUTOMATIC, {})])
def test_only_a_person_removes_a_model(planner, policy, changes):
    planner.publish(4)
    planner.delete(["models/b.sql"])
    assert changed(planner.plan(4, change=Deploy(), policy=policy)) == changes


@pytest.mark.parametrize("columns, rebuilds", [({"day": "DATE", "v": "INT"}, False), ({"day": "DATE"}, True)])
def test_a_sources_columns_come_from_the_resolver(planner, columns, rebuilds):
    planner.model("a", f"SELECT * FROM raw.events WHERE {IN_BATCH}")
    planner.publish(4)
    planner.tables["raw.events"] = columns
    planner.write({"external_models.yaml": "- {name: raw.events, columns: {day: DATE, v: INT}}"})
    assert ("s.a" in planner.plan(4, change=Deploy()).forecast.builds) == rebuilds


def test_a_plan_knows_when_what_it_read_has_changed(planner):
    planner.publish(4)
    made = planner.plan(5)
    planner.state.notes.put("", "unrelated", "note")
    assert made.read.holds_in(planner.state)
    planner.state.amend("s.a", planner.state.published("prod")["s.a"].version, TableState.emptied)
    assert not made.read.holds_in(planner.state)
