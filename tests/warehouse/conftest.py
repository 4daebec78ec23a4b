import pytest

from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.postgres.conftest import postgres
from tests.postgres.player import PostgresPlayer

__all__ = ["postgres"]


def on_postgres(folder, server, monkeypatch):
    player = PostgresPlayer(folder, server)
    for name, value in player.env.items():
        monkeypatch.setenv(name, value)
    return player


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def project(request, tmp_path, monkeypatch):
    """An empty project on each warehouse that is installed."""
    if request.param == "duckdb":
        player = Player(tmp_path)
    else:
        player = on_postgres(tmp_path, request.getfixturevalue("postgres"), monkeypatch)
    player.write({"config.yaml": DEFAULT_CONFIG})
    return player
