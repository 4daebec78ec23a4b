from collections.abc import Iterator

import pytest

from tests.servers import Mailbox, Webhook


@pytest.fixture
def server() -> Iterator[Webhook]:
    with Webhook() as running:
        yield running


@pytest.fixture
def mailbox() -> Iterator[Mailbox]:
    with Mailbox() as running:
        yield running
