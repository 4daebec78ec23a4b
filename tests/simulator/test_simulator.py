from pathlib import Path

import pytest

from tests.postgres.server import running_postgres
from tests.simulator.drawing import draw
from tests.simulator.player import Breach, play
from tests.simulator.shrinking import shrink
from tests.simulator.story import Story
from tests.warehouse.limited import duckdb_with

STORIES = sorted((Path(__file__).parent / "stories").glob("*.json"))


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


def assert_promises_hold(story, server=None):
    result = play(story, server)
    assert not result.breaches, result.told()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_a_seed_on_duckdb(seed):
    assert_promises_hold(draw(seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10, 14))
def test_a_seed_on_postgres(seed, postgres):
    assert_promises_hold(draw(seed), postgres)


@pytest.mark.slow
@pytest.mark.parametrize("seed, transactions", [(14, "dml"), (15, "none")])
def test_a_seed_with_weaker_transactions(seed, transactions):
    with duckdb_with(transactions):
        assert_promises_hold(draw(seed))


@pytest.mark.slow
@pytest.mark.parametrize("path", STORIES, ids=lambda path: path.stem)
def test_a_story_that_once_failed(path):
    assert_promises_hold(Story.load(path))


def test_a_saved_story_is_the_same_story(tmp_path):
    draw(7).save(tmp_path / "story.json")
    assert Story.load(tmp_path / "story.json") == draw(7)


def test_shrinking_keeps_only_what_the_failure_needs():
    story = draw(7)
    needed = story.steps[5]

    def breach_in(smaller):
        if needed in smaller.steps and any(model.name == "s.c" for model in smaller.models):
            return Breach("check", smaller.steps.index(needed), "s.c", "problem")
        return None

    shrunk = shrink(story, breach_in)
    assert (shrunk.steps, [model.name for model in shrunk.models]) == ((story.steps[0], needed), ["s.c"])
