"""The driver stands in for Airflow in most tests, so here both play the same story."""

import json
import time

import pytest

from tests.dag.driver import clock
from tests.engine.harness import Shop, at, date

POSITIVE = "audits (accepted_range(column := v, min_v := 0))"
ON_AIRFLOW = """
    import json, pendulum
    from airflow.utils import db
    db.initdb()
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag({dags!r})
    date, conf = pendulum.parse({date!r}), {conf!r}
    # An acceptance covers what was held when it was asked for, by the real clock.
    run = bag.dags["x"].test(logical_date=date, run_after=None if "accept" in conf else date, run_conf=conf)
    with open({result!r}, "w") as file:
        json.dump([run.state == "success", {{ti.task_id: ti.state for ti in run.get_task_instances()}}], file)
"""


def story(shop):
    """Yields the day and the conf of each manual run, having done what comes before it."""
    shop.daily("a", more=POSITIVE)
    shop.daily("b", source="s.a")
    shop.model("weekly", "SELECT 1 AS v", more="cron '@weekly'")
    yield 3, {}
    shop.sql("UPDATE raw.events SET v = -3 WHERE id = 3")
    yield 4, {"select": "s.a"}
    shop.daily("b", "v * 10", "s.a")
    shop.daily("broken", "('x' || v)::INT")
    yield 4, {"accept": "s.a", "start": date(3), "end": date(3)}


@pytest.mark.slow
def test_the_driver_and_airflow_end_each_task_in_the_same_state(tmp_path, in_airflow):
    driven, real = Shop(tmp_path / "driven"), Shop(tmp_path / "dags" / "shop")
    (tmp_path / "dags" / "x.py").write_text("from airflow_provider_mesh import MeshDag\ndag = MeshDag('x', 'shop')\n")
    settings = {"AIRFLOW__CORE__DAGS_FOLDER": str(tmp_path / "dags"), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    seen, result = set(), tmp_path / "states.json"
    for (day, conf), _ in zip(story(driven), story(real), strict=True):
        run = driven.trigger(day, **conf)
        script = ON_AIRFLOW.format(dags=str(tmp_path / "dags"), date=date(day), conf=conf, result=str(result))
        output = in_airflow(script, **settings)
        assert [run.ok, run.states] == json.loads(result.read_text()), output
        assert driven.values("s.b") == real.values("s.b")
        seen |= set(run.states.values())
    assert (seen, driven.values("s.b")) == ({"success", "skipped", "failed", "upstream_failed"}, [-30, 10, 20])


def test_the_clock_stays_in_its_second_and_never_repeats_a_reading():
    readings = []
    for _ in range(2):
        with clock(at(3)):
            readings += [time.time(), time.time()]
    assert at(3) < readings[0] < readings[1] < readings[2] < readings[3] < at(3) + 1 < time.time()
