"""A scheduled run, two overlapping backfills and a `mesh plan`, all at once. MESH_CROWDS sets the number of rounds."""

import os
import random
import time

import pytest

from tests.dag.driver import Scheduler
from tests.engine.harness import ShopRun, at, days
from tests.faults.project import mesh, published, start, write_models

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("MESH_CROWDS", "2"))
PLAN = "plan --auto-apply --execution-time 2024-01-0{}"
CORRECTION = "UPDATE raw.events SET v = v + 100 WHERE day BETWEEN '2024-01-02' AND '2024-01-05'"


def dag_run(folder, delay, window=None):
    time.sleep(delay)
    run = Scheduler(folder, ShopRun).start(at(8), "backfill" if window else "scheduled", interval=window)
    return run.execute().causes or 0


def plan(folder, delay):
    time.sleep(delay)
    return mesh(folder, PLAN.format(8))


@pytest.mark.parametrize("number", range(ROUNDS))
def test_the_result_is_that_of_a_build_from_scratch(new_project, number):
    chance, factor = random.Random(number), 1 + number % 2
    crowded, fresh = new_project(), new_project()
    write_models(crowded, factor=1, added="")
    crowded.run(PLAN.format(6))
    journal = published(crowded)["journal"]
    for player in (crowded, fresh):
        player.sql(CORRECTION)
        write_models(player, factor=factor, added="")

    runs = [start(crowded, dag_run, chance.random(), window) for window in (None, days(2, 4), days(3, 5))]
    for process in [*runs, start(crowded, plan, chance.random())]:
        process.join(300)
    # The plan may be told that it is stale, and a run whose plan went stale leaves its deploy to the next.
    assert [process.exitcode for process in runs] == [0, 0, 0]
    (last := start(crowded, dag_run, 0)).join(300)
    assert last.exitcode == 0

    fresh.run(PLAN.format(8))
    found, expected = published(crowded), published(fresh)
    # These two keep what they saw at the time, so they differ from a fresh build.
    assert len(found["journal"]) == len({key for key, _ in found["journal"]}) == len(expected["journal"])
    assert all(row in found["journal"] for row in journal)
    assert crowded.rows("SELECT k FROM s.history WHERE valid_to IS NULL ORDER BY k") == [[0], [1]]
    for name in expected.keys() - {"journal", "history"}:
        assert found[name] == expected[name], name
