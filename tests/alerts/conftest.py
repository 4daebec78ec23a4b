from collections.abc import Iterator

import pytest

from tests.servers import Mailbox


@pytest.fixture
def mailbox() -> Iterator[Mailbox]:
    with Mailbox() as running:
        yield running
