import pytest

from tests.postgres.conftest import postgres
from tests.upgrade.installation import Installation

__all__ = ["postgres"]


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def server(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


@pytest.fixture
def shop(server, tmp_path, monkeypatch):
    shop = Installation(tmp_path / "shop", server)
    for name, value in shop.player.env.items():
        monkeypatch.setenv(name, value)
    return shop
