import pytest

from tests.conformance.player import play
from tests.conformance.test_scenarios import SCENARIOS

pytestmark = pytest.mark.slow

# They are about DuckDB files, or use SQL that has no translation.
NOT_PORTABLE = {
    "default_gateway",
    "yml_and_env_var",
    "other_dialects",
    "interval_macros",
    "builtin_chi_square",
    "chi_square_documented_names",
}


@pytest.mark.parametrize(
    "scenario",
    [path for path in SCENARIOS if path.stem not in NOT_PORTABLE],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_scenario(scenario, project):
    play(scenario, project.folder, project)
