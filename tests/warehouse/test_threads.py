"""Models that are built side by side. Threads meet at barriers, so nothing here depends on their speed."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from airflow_provider_mesh.core.execution.writer import Writer
from airflow_provider_mesh.core.state.store import Store
from airflow_provider_mesh.core.warehouse.duckdb import IN_MEMORY
from tests.conformance.player import DEFAULT_CONFIG, MESH, Player
from tests.engine.harness import IN_BATCH, Shop, by_time, date
from tests.postgres.player import PostgresPlayer
from tests.warehouse.conftest import on_postgres

PLAN = f"plan --auto-apply --execution-time {date(4)}"


def models(project, **queries):
    project.write({f"models/{name}.sql": f"MODEL (name s.{name}, kind FULL); {text}" for name, text in queries.items()})


def meeting(monkeypatch, count, names=None):
    """Each of these models waits, inside its batch, until so many are there. Returns the most that were at once."""
    barrier, load, inside, most = threading.Barrier(count, timeout=60), Writer.load, set(), [0]

    def meet(self, span):
        inside.add(self)
        most[0] = max(most[0], len(inside))
        rows = load(self, span)
        if names is None or self._name in names:
            barrier.wait()
        inside.remove(self)
        return rows

    monkeypatch.setattr(Writer, "load", meet)
    return most


def with_setting(project, setting):
    config = project.folder / "config.yaml"
    config.write_text(config.read_text().replace("connection: {", f"connection: {{{setting}, "))


@pytest.mark.parametrize(
    "setting, option, count", [("concurrent_tasks: 3", "", 3), ("concurrent_tasks: 3", "--threads 2", 2)]
)
def test_so_many_models_are_built_at_once(project, monkeypatch, setting, option, count):
    with_setting(project, setting)
    models(project, **{f"m{n}": f"SELECT {n} AS v" for n in range(6)})
    most = meeting(monkeypatch, count)
    output = project.run(f"{PLAN} {option}")
    assert (most, project.rows("SELECT v FROM s.m5")) == ([count], [[5]])
    assert sorted(line.split()[1] for line in output.splitlines() if line.startswith("built")) == [
        f"s.m{n}:" for n in range(6)
    ]


@pytest.mark.parametrize("is_plain", [False, True])
def test_the_defaults(project, monkeypatch, is_plain):
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    count = 4 if is_plain else 8 if isinstance(project, PostgresPlayer) else 6
    block = "" if is_plain else "MODEL (name s.m{}, kind FULL); "
    project.write({f"models/m{n}.sql": block.format(n) + "SELECT 1 AS v" for n in range(2 * count)})
    most = meeting(monkeypatch, count)
    project.run(PLAN)
    assert most == [count]


def test_no_threads_is_refused(project):
    models(project, a="SELECT 1 AS v")
    project.run(f"{PLAN} --threads 0", ok=False, mentions=["--threads"])
    with_setting(project, "concurrent_tasks: 0")
    project.run(PLAN, ok=False, mentions=["config.yaml:3", "1 or more"])


@pytest.mark.parametrize("threads", [1, 4])
def test_what_one_model_sets_reaches_no_other(project, threads):
    is_postgres = isinstance(project, PostgresPlayer)
    # DuckDB shares this one between all of its connections.
    setting, value = ("work_mem", "7MB") if is_postgres else ("default_null_order", "NULLS_FIRST")
    shown = f"SELECT current_setting('{setting}') AS v, current_setting('TimeZone') AS zone"
    setter = f"SET {setting} = '{value}'; SET TimeZone = 'Asia/Tokyo'; {shown}"
    models(project, a=setter, b=shown, c=f"{shown} FROM s.a", d=shown, e=f"{shown} FROM s.c")
    project.run(f"{PLAN} --threads {threads}")
    assert project.rows("SELECT * FROM s.a") == [[value, "Asia/Tokyo"]]
    for other in "bcde":
        assert project.rows(f"SELECT v = '{value}', zone FROM s.{other}") == [[False, "UTC"]]


def test_before_all_sets_up_every_connection(project, monkeypatch):
    config = project.folder / "config.yaml"
    statements = ["SET TimeZone = 'Asia/Tokyo'", "CREATE TEMPORARY TABLE rate AS SELECT 7 AS v"]
    config.write_text(f"{config.read_text()}before_all: {statements}\n")
    models(project, **dict.fromkeys("ab", "SELECT v, current_setting('TimeZone') AS zone FROM rate"))
    meeting(monkeypatch, 2)
    project.run(f"{PLAN} --threads 2")
    assert project.rows("SELECT * FROM s.a UNION ALL SELECT * FROM s.b") == [[7, "Asia/Tokyo"]] * 2


@pytest.mark.slow
def test_set_config_in_before_all_reaches_every_connection(tmp_path, postgres, monkeypatch):
    project = on_postgres(tmp_path, postgres, monkeypatch)
    project.write({"config.yaml": DEFAULT_CONFIG + "before_all:\n  - SELECT set_config('app.tenant', 'acme', false)\n"})
    models(project, **dict.fromkeys("ab", "SELECT current_setting('app.tenant', true) AS v"))
    meeting(monkeypatch, 2)
    project.run(PLAN)
    assert project.rows("SELECT * FROM s.a UNION ALL SELECT * FROM s.b") == [["acme"]] * 2


def test_python_models_run_on_the_main_thread(project):
    model = """
import threading
from contextlib import closing
from pathlib import Path
from sqlmesh import model

@model("s.{}", kind="FULL", columns={{"v": "boolean"}})
def execute(context, **kwargs):
    return f"SELECT {{threading.current_thread() is threading.main_thread()}} AS v"
"""
    project.write({f"models/{name}.py": model.format(name) for name in "ab"})
    models(project, c="SELECT 1 AS v", d="SELECT 1 AS v")
    project.run(f"{PLAN} --threads 4")
    assert project.rows("SELECT * FROM s.a UNION ALL SELECT * FROM s.b") == [[True]] * 2


def test_a_run_goes_on_when_no_further_connection_can_be_opened(tmp_path):
    project = Player(tmp_path)
    project.write({"config.yaml": DEFAULT_CONFIG + "before_all: [SET lock_configuration = true]\n"})
    models(project, a="SELECT 1 AS v", b="SELECT 2 AS v", c="SELECT 3 AS v; ANALYZE")
    project.run(f"{PLAN} --threads 4")
    assert project.rows("FROM s.a, s.b, s.c") == [[1, 2, 3]]


def test_statements_and_macros_that_create_the_same_thing_do_not_collide(project):
    macro = """
from sqlmesh import macro

@macro()
def logged(evaluator):
    if evaluator.runtime_stage == "evaluating":
        evaluator.engine_adapter.execute("CREATE TABLE IF NOT EXISTS raw.calls (n INT)")
    return 1
"""
    project.sql("CREATE SCHEMA raw")
    project.write({"macros/logged.py": macro})
    logging = (
        "CREATE TABLE IF NOT EXISTS raw.log (n INT); SELECT @logged() + @logged() AS v; INSERT INTO raw.log VALUES (1)"
    )
    models(project, **dict.fromkeys("abcd", logging))
    project.run(f"{PLAN} --threads 4")
    assert project.rows("SELECT COUNT(*) FROM raw.log") == [[4]]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("is_killed", [False, True])
def test_two_parents_that_commit_at_once_both_mark_their_reader(project, monkeypatch, is_killed):
    project.sql(
        "CREATE SCHEMA raw; CREATE TABLE raw.t AS "
        "SELECT DATE '2023-12-31' + n::INT AS day, 1 AS v FROM generate_series(1, 9) AS t(n)"
    )
    for name, lookback in (("a", 1), ("b", 3)):
        kind = by_time(f"lookback {lookback}")
        project.write({f"models/{name}.sql": f"MODEL (name s.{name}, kind {kind}); FROM raw.t WHERE {IN_BATCH}"})
    both = f"SELECT day, a.v + b.v AS v FROM s.a JOIN s.b USING (day) WHERE {IN_BATCH}"
    project.write({"models/c.sql": f"MODEL (name s.c, kind {by_time()}); {both}"})
    project.run(PLAN)
    project.sql("UPDATE raw.t SET v = 10")
    run = f"run --threads 2 --execution-time {date(5)}"
    with monkeypatch.context() as patch:
        meeting(patch, 2, {"s.a", "s.b"})
        if is_killed and not isinstance(project, PostgresPlayer):
            write = Store.write

            def dying(self, changes):
                if ("", "parked changes") in changes.get("notes", {}):
                    raise Killed
                write(self, changes)

            patch.setattr(Store, "write", dying)
            with pytest.raises(Killed):
                project.run(run)
            status = project.run(f"status --execution-time {date(5)}").splitlines()
            assert [line.split()[1] for line in status[1:4]] == ["complete", "complete", "behind"]
        else:
            project.run(run)
    project.run(run)
    assert project.rows("SELECT v FROM s.c ORDER BY day") == [[11], [11], [20], [20]]
    assert project.rows("SELECT COUNT(*) FROM mesh.batches WHERE result = 'committed'") == [[6]]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_cancels_every_running_query(project, number):
    endless = (
        "SELECT SUM(a.n * b.n % 7) AS v FROM generate_series(1, 999999) AS a(n), generate_series(1, 999999) AS b(n)"
    )
    models(project, **dict.fromkeys("abc", endless))
    env = os.environ | getattr(project, "env", {})
    command = [*MESH, "--debug", *PLAN.split(), "--threads", "3"]
    with subprocess.Popen(command, cwd=project.folder, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            begun = set()
            while len(begun) < 3:
                line = process.stderr.readline()
                assert line
                begun |= {line.split()[0]} if "CREATE" in line else set()
            assert begun == {"[s.a]", "[s.b]", "[s.c]"}
            process.send_signal(number)
            assert process.wait(8) == 128 + number
        finally:
            process.kill()
    if isinstance(project, PostgresPlayer):
        assert project.rows("SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'CREATE%'") == []
    assert project.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'mesh__s'") == []


def test_a_task_that_airflow_stops_builds_nothing_more(tmp_path, monkeypatch):
    shop = Shop(tmp_path)
    shop.write({"config.yaml": DEFAULT_CONFIG.replace("connection: {", "connection: {concurrent_tasks: 2, ")})
    for name in "ab":
        shop.model(name, "SELECT SUM(a.n * b.n % 7) AS v FROM range(999999) AS a(n), range(999999) AS b(n)")
    run, load = shop.start(2, mode="single"), Writer.load
    barrier = threading.Barrier(2, lambda: os.kill(os.getpid(), signal.SIGTERM), timeout=60)
    monkeypatch.setattr(Writer, "load", lambda self, span: (barrier.wait(), load(self, span))[1])
    assert "The task was told to stop" in run.execute().causes
    assert not shop.tables()


def test_a_signal_that_python_has_handled_spares_the_next_query():
    interval, earlier = sys.getswitchinterval(), signal.signal(signal.SIGALRM, lambda *_: None)
    # So the thread that watches for signals gets its turn only when the query has begun.
    sys.setswitchinterval(1)
    try:
        with closing(IN_MEMORY.open(Path())) as warehouse:
            for _ in range(20):
                signal.pthread_kill(threading.get_ident(), signal.SIGALRM)
                assert warehouse.fetch("SELECT COUNT(*) FROM range(2000000) AS t(n) WHERE n % 2 = 0") == [(1000000,)]
    finally:
        sys.setswitchinterval(interval)
        signal.signal(signal.SIGALRM, earlier)


def test_a_late_interruption_spares_the_rollback(monkeypatch):
    with closing(IN_MEMORY.open(Path())) as warehouse:
        late, send, was_waiting = threading.Thread(target=warehouse.interrupt), warehouse.send, []

        def send_while_interrupted(text):
            late.start()
            late.join(0.2)
            was_waiting.append(late.is_alive())
            return send(text)

        warehouse.begin()
        monkeypatch.setattr(warehouse, "send", send_while_interrupted)
        warehouse.rollback()
        late.join()
    assert was_waiting == [True]
