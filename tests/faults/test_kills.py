"""After `kill -9` at any moment, doing it again gives what an undisturbed run gives.

MESH_KILLS=200 sets how many kills each warehouse gets.
"""

import os
import random
import time
from itertools import cycle

import pytest

from tests.faults.project import mesh, published, start, write_models

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("MESH_KILLS", "14"))
# What changes first, and the command. The first of them also creates the state.
STEPS = [
    ({"factor": 1, "added": ""}, "plan --auto-apply --execution-time 2024-01-04"),
    ("UPDATE raw.events SET v = v + 100 WHERE day = '2024-01-03'", "run --execution-time 2024-01-06"),
    (
        "UPDATE raw.events SET v = v + 7 WHERE day = '2024-01-02'",
        "plan --auto-apply --execution-time 2024-01-06 --restate-model s.events --start 2024-01-02 --end 2024-01-02",
    ),
    ({"factor": 2, "added": ""}, "plan dev --auto-apply --execution-time 2024-01-06"),
    ({"factor": 2, "added": ", day"}, "plan --auto-apply --execution-time 2024-01-07"),
    (None, "janitor --ignore-ttl"),
    (None, "run --execution-time 2024-01-09"),
]


def attempt(player, arguments, patience=None):
    """The exit status, which is -9 if the patience ran out."""
    process = start(player, mesh, arguments)
    process.join(patience)
    process.kill()
    process.join()
    return process.exitcode


def prepare(player, change):
    if isinstance(change, str):
        player.sql(change)
    elif change:
        write_models(player, **change)


def test_kills(new_project):
    player, undisturbed = new_project(), []
    attempt(player, "--version")
    for change, arguments in STEPS:
        prepare(player, change)
        began = time.monotonic()
        assert attempt(player, arguments) == 0
        undisturbed.append((time.monotonic() - began, published(player)))

    chance, kills = random.Random(0), 0
    for number, (change, arguments) in cycle(enumerate(STEPS)):
        if number == 0 and kills >= KILLS:
            break
        player = new_project() if number == 0 else player
        prepare(player, change)
        seconds, expected = undisturbed[number]
        for _ in range(3):
            status = attempt(player, arguments, seconds * chance.uniform(0.15, 1))
            assert status in (0, -9), arguments
            kills += status == -9
        assert attempt(player, arguments) == 0, arguments
        assert published(player) == expected, arguments
    print(f"{kills} kills")
