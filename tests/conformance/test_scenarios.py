from pathlib import Path

import pytest

from tests.conformance.player import play

SCENARIOS = sorted(Path(__file__).parent.rglob("*.yaml"))


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_scenario(scenario, tmp_path):
    play(scenario, tmp_path)
