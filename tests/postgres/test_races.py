"""A second connection does its step at a fixed point of the first one's work."""

import pytest

from airflow_provider_mesh.core import api
from airflow_provider_mesh.core.common.time.spans import ALWAYS
from airflow_provider_mesh.core.execution import build as building
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.execution.session import open_session
from airflow_provider_mesh.core.execution.writer import Writer
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.planning.request import Deploy, Request, Restatement
from tests.engine.harness import IN_BATCH, at, by_time, date, days
from tests.postgres.server import PASSWORD


@pytest.fixture
def pg(project, monkeypatch):
    monkeypatch.setenv("PG_PASSWORD", PASSWORD)
    project.sql(
        "CREATE SCHEMA raw; CREATE TABLE raw.events AS "
        "SELECT n AS id, DATE '2023-12-31' + n AS day, n AS v FROM generate_series(1, 30) AS n",
        dialect="postgres",
    )
    return project


def model(pg, kind, value="v"):
    query = f"SELECT id, day, {value} AS v FROM raw.events WHERE {IN_BATCH}"
    pg.write({"models/a.sql": f"MODEL (name s.a, kind {kind}); {query}"})


def session(pg, **options):
    return open_session(load_config(pg.folder), **options)


def values(pg):
    return [v for (v,) in pg.rows("SELECT v FROM s.a ORDER BY id")]


def after_first_load(monkeypatch, step):
    load, steps = Writer.load, [step]

    def loading(self, span):
        rows = load(self, span)
        while steps:
            steps.pop()()
        return rows

    monkeypatch.setattr(Writer, "load", loading)


def test_a_backfill_planned_during_a_batch_is_not_swallowed(pg, monkeypatch):
    model(pg, by_time("lookback 2"))
    pg.run(f"plan --auto-apply --execution-time {date(4)}")

    def fix_the_source_and_plan_a_backfill():
        pg.sql("UPDATE raw.events SET v = 300 WHERE id = 3")
        with session(pg) as other:
            api.apply(other, api.plan(other, Request(run_id="backfill", now=at(5), restatement=Restatement(days(3)))))

    after_first_load(monkeypatch, fix_the_source_and_plan_a_backfill)
    pg.run(f"run --execution-time {date(5)}")
    with session(pg) as other:
        outcomes, _ = api.run(other, "backfill", lambda _: None)
    assert not any(outcome.failed for outcome in outcomes)
    assert values(pg) == [1, 2, 300, 4]


def test_a_restatement_planned_during_a_batch_is_not_swallowed(pg, monkeypatch):
    adding = "WHEN MATCHED THEN UPDATE SET target.v = target.v + source.v"
    model(pg, f"INCREMENTAL_BY_UNIQUE_KEY (unique_key id, when_matched ({adding}))")
    pg.run(f"plan --auto-apply --execution-time {date(4)}")

    def fix_the_source_and_restate():
        pg.sql("UPDATE raw.events SET v = 100 WHERE id = 1")
        request = Request(run_id="restate", now=at(5), restatement=Restatement(ALWAYS, ("s.a",), from_nothing=True))
        with session(pg) as other:
            api.apply(other, api.plan(other, request))

    after_first_load(monkeypatch, fix_the_source_and_restate)
    pg.run(f"run --execution-time {date(5)}")
    with session(pg) as other:
        api.run(other, "restate", lambda _: None)
    assert values(pg) == [100, 2, 3, 4]


def test_a_run_under_way_does_not_write_history_with_code_that_was_replaced(pg):
    model(pg, "INCREMENTAL_UNMANAGED")
    pg.run(f"plan --auto-apply --execution-time {date(4)}")
    with session(pg) as first:
        api.apply(first, api.plan(first, Request(run_id="slow", now=at(5))))
    with session(pg) as first:
        context = RunContext.open(
            first, "slow"
        )  # A task that has made its context, and then waits for the model's lock.
        model(pg, "INCREMENTAL_UNMANAGED", "v * 10")
        pg.run(f"plan --auto-apply --execution-time {date(4)}", mentions=["Promoted"])
        outcome = building.build(context, "s.a")
        assert not outcome.failures
    pg.run(f"run --execution-time {date(5)}")
    assert values(pg) == [1, 2, 3, 40]


def test_a_dev_plan_during_a_prod_run_does_not_fail_it(pg, monkeypatch):
    model(pg, by_time())
    pg.run(f"plan --auto-apply --execution-time {date(4)}")

    def plan_a_new_reader_in_dev():
        pg.write({"models/b.sql": "MODEL (name s.b, kind FULL); SELECT SUM(v) AS v FROM s.a"})
        with session(pg) as other:
            request = Request(run_id="dev", now=at(4), environment="dev", change=Deploy())
            api.apply(other, api.plan(other, request, load_project(other.config)))

    after_first_load(monkeypatch, plan_a_new_reader_in_dev)
    pg.run(f"run --execution-time {date(5)}")
    assert values(pg) == [1, 2, 3, 4]
