import pytest

from tests.conformance.player import Player

SOURCES = """
CREATE SCHEMA raw;
CREATE TABLE raw.orders AS SELECT 1 AS id, 5 AS amount, 'paid' AS state;
CREATE TABLE raw.refunds AS SELECT 1 AS id, 2 AS refund;
"""


@pytest.fixture
def project(tmp_path):
    return Player(tmp_path)


@pytest.fixture
def shop(project):
    project.sql(SOURCES)
    return project
