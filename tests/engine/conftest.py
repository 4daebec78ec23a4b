import pytest

from tests.engine.harness import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
