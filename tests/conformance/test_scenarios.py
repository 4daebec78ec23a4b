from pathlib import Path

import pytest

from tests.conformance.player import play
from tests.warehouse.limited import duckdb_with

SCENARIOS = sorted(Path(__file__).parent.rglob("*.yaml"))


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_scenario(scenario, tmp_path):
    play(scenario, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("transactions", ["dml", "none"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_scenario_with_weaker_transactions(scenario, transactions, tmp_path):
    with duckdb_with(transactions):
        play(scenario, tmp_path)
