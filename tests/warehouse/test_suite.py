from contextlib import closing

import pytest

from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.testing import WarehouseSuite
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.warehouse.limited import duckdb_with


def opened(folder):
    return closing(load_config(folder).connection.open(folder))


class TestEachWarehouse(WarehouseSuite):
    @pytest.fixture
    def warehouse(self, project):
        with opened(project.folder) as warehouse:
            yield warehouse


class TestWeakerTransactions(WarehouseSuite):
    @pytest.fixture(params=["dml", "none"])
    def warehouse(self, request, tmp_path):
        Player(tmp_path).write({"config.yaml": DEFAULT_CONFIG})
        with duckdb_with(request.param), opened(tmp_path) as warehouse:
            yield warehouse
