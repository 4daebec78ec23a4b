"""Threads that a project starts, and the engine's own, take turns at its Python."""

import threading
from concurrent.futures import Future
from pathlib import Path

import pytest

from airflow_provider_mesh.core.render.python.code import Code, waiting_for_warehouse
from tests.project.support import CONFIG, build, model, rows

PATIENCE = 20


def started(function):
    """Runs the function in a thread that cannot keep the tests from ending."""
    future = Future()

    def run():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def code_with(value):
    main = "def value():\n    from helpers import VALUE\n    return VALUE"
    return Code(Path("/shop"), {"main.py": main, "helpers.py": f"VALUE = {value}"})


def value_of(code):
    with code.running():
        return code.load("main.py").value()


def test_a_models_thread_renders_a_model_with_other_code(tmp_path):
    files = {
        "macros/m.py": "from sqlmesh import macro\n@macro()\ndef twice(evaluator, x):\n    return x * 2",
        "models/e.sql": model("s.e", "SELECT @twice(2) AS v", "kind EMBEDDED"),
        "models/a.py": """
            from concurrent.futures import ThreadPoolExecutor
            from sqlmesh import model
            @model("s.a", kind="FULL", columns={"v": "int"}, depends_on=["s.e"])
            def execute(context, **kwargs):
                table = ThreadPoolExecutor().submit(context.resolve_table, "s.e").result(20)
                return ThreadPoolExecutor().submit(context.fetchdf, f"SELECT * FROM {table}").result(20)
        """,
    }
    assert rows(build(tmp_path, CONFIG | files), "FROM s.a") == [(4,)]


def test_a_thread_of_a_thread_enters_the_active_code():
    code = code_with(1)
    with code.running():
        assert started(lambda: started(lambda: value_of(code)).result(PATIENCE)).result(PATIENCE) == 1


@pytest.mark.parametrize("is_same", [True, False])
@pytest.mark.parametrize("waits_in_a_thread", [True, False])
def test_another_worker_gets_in_only_during_a_wait_for_the_warehouse(is_same, waits_in_a_thread):
    code, entered = code_with(1), threading.Event()
    other = started(lambda: entered.wait() and value_of(code if is_same else code_with(2)))

    def wait():
        with waiting_for_warehouse():
            return other.result(PATIENCE)

    with code.running():
        entered.set()
        assert value_of(code) == 1
        with pytest.raises(TimeoutError):
            other.result(0.2)
        assert (started(wait).result(PATIENCE) if waits_in_a_thread else wait()) == (1 if is_same else 2)
        assert value_of(code) == 1


def test_a_thread_imports_its_own_helpers_while_other_code_takes_turns():
    code, other, entered = code_with(1), code_with(2), threading.Event()
    theirs = started(lambda: entered.wait() and {value_of(other) for _ in range(100)})
    with code.running():
        value = code.load("main.py").value
        ours = started(lambda: entered.wait() and {value() for _ in range(100)})
        with waiting_for_warehouse():
            entered.set()
            assert (ours.result(PATIENCE), theirs.result(PATIENCE)) == ({1}, {2})
