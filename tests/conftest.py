import pytest

from airflow_provider_mesh.core.common import row_values, secrets
from tests.servers import Webhook

# `make test-distributed` installs their servers, and names the folder.
collect_ignore = ["distributed"]


@pytest.fixture
def server():
    with Webhook() as running:
        yield running


@pytest.fixture(autouse=True)
def _private_home(tmp_path_factory, monkeypatch):
    """Keeps the developer's own config, alert memory and caches out of every test."""
    home = tmp_path_factory.mktemp("home")
    for name in ("SQLMESH_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home / name.lower()))


@pytest.fixture(autouse=True)
def _own_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_secrets", set())
    monkeypatch.setattr(secrets, "_listeners", set())
    monkeypatch.setattr(row_values, "_replacements", {})
    row_values.include_rows(False)
