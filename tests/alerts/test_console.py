"""Which errors the console prints with a traceback."""

import pytest

from airflow_provider_mesh.core.execution.causes import failure_of
from tests.alerts.support import event, router
from tests.engine.harness import Shop

PYTHON = """
from sqlmesh import model

@model("s.a", kind="FULL", columns={"n": "int"})
def execute(context, **kwargs):
    return 1 / 0
"""


@pytest.fixture
def shop(tmp_path, server):
    return Shop(tmp_path, f"notification_targets: [{{type: console}}, {{type: webhook, url: '{server.url}'}}]")


@pytest.mark.parametrize("arguments", ["devv", "--select-model nope"])
def test_a_mistyped_command_has_no_traceback(shop, arguments):
    shop.model("a", "SELECT 1 AS n")
    shop.plan(3)
    shop.load(4, arguments, ok=False, mentions=["Run failed", arguments.split()[-1]], omits=["Traceback"])


def test_only_the_console_leaves_out_the_traceback_of_an_sql_error(shop, server):
    shop.model("a", "SELECT CAST('x' || v AS INT) AS n FROM raw.events")
    shop.plan(3, ok=False, mentions=["Apply failed", "'x1'"], omits=["Traceback"])
    [failure] = server.posts[0].json["failures"]
    assert "Traceback" in failure["traceback"]
    assert "is_expected" not in failure


def test_an_error_in_the_projects_python_has_a_traceback(shop):
    shop.write({"models/a.py": PYTHON})
    shop.plan(3, ok=False, mentions=["Traceback", "return 1 / 0"])


def test_an_unexpected_error_has_a_traceback(tmp_path, capsys):
    router(tmp_path, {"type": "console"}).send(event("run_failure", failure_of("plan", KeyError())))
    assert "Traceback:\nKeyError" in capsys.readouterr().out
