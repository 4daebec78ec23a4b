import pytest

from tests.distributed.cluster import Cluster
from tests.distributed.trino_player import TrinoPlayer
from tests.distributed.trino_server import running_trino
from tests.postgres.server import running_postgres


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    with running_trino(tmp_path_factory.mktemp("trino")) as server:
        yield server


@pytest.fixture
def project(trino, tmp_path):
    return TrinoPlayer(tmp_path, trino)


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), postgres) as started:
        yield started
