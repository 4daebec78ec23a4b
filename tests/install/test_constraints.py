"""Our bounds admit what Airflow's constraints files pin, or pip could not install the package under them."""

import tomllib
from pathlib import Path

import pytest

from tests.install.bounds import requirements

PINS = tomllib.loads(Path(__file__).with_name("pins.toml").read_text())


@pytest.mark.parametrize("airflow", PINS)
def test_the_bounds_admit_the_pins(airflow):
    pins = PINS[airflow] | {"apache-airflow": airflow}
    refused = [
        f"{requirement} refuses {pins[requirement.name]}"
        for requirement in requirements()
        if requirement.name in pins and pins[requirement.name] not in requirement.specifier
    ]
    assert not refused


def test_every_requirement_has_been_looked_up():
    recorded = {name for pins in PINS.values() for name in pins}
    # No constraints file names aiosmtpd.
    assert {requirement.name for requirement in requirements()} - recorded == {"apache-airflow", "aiosmtpd"}
