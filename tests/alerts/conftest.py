from collections.abc import Iterator

import pytest

from airflow_provider_mesh.core import secrets
from tests.servers import Mailbox, Webhook


@pytest.fixture(autouse=True)
def _own_secrets(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(secrets, "_secrets", set())


@pytest.fixture
def server() -> Iterator[Webhook]:
    with Webhook() as running:
        yield running


@pytest.fixture
def mailbox() -> Iterator[Mailbox]:
    with Mailbox() as running:
        yield running
