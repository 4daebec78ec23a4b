import pytest

from tests.postgres.player import PostgresPlayer
from tests.postgres.server import running_postgres


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def project(postgres, tmp_path):
    return PostgresPlayer(tmp_path, postgres)
