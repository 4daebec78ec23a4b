import pytest


@pytest.fixture(autouse=True)
def _private_home(tmp_path_factory, monkeypatch):
    """Keeps the developer's own config, alert memory and caches out of every test."""
    home = tmp_path_factory.mktemp("home")
    for name in ("SQLMESH_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home / name.lower()))
