from itertools import count

import pytest

from tests.faults.project import new_player
from tests.postgres.conftest import postgres

__all__ = ["postgres"]


@pytest.fixture(params=["duckdb", "postgres"])
def new_project(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    folders = (tmp_path / str(number) / "project" for number in count())
    return lambda: new_player(next(folders), server)
