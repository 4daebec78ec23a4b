"""Models in a DuckDB catalog other than the state's, whose rows cannot share a transaction with their record."""

import pytest

from airflow_provider_mesh.core.warehouse.duckdb.warehouse import DuckDB
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.engine.harness import IN_BATCH, by_time, date

CONFIG = DEFAULT_CONFIG.replace(
    "database: warehouse.duckdb", "catalogs: {warehouse: warehouse.duckdb, lake: lake.duckdb}"
)
ADD = "WHEN MATCHED THEN UPDATE SET target.v = target.v + source.v"
TOTAL = f"INCREMENTAL_BY_UNIQUE_KEY (unique_key id, when_matched ({ADD}))"


class Killed(BaseException):
    pass


def stored(project):
    [(table,)] = project.rows("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'mesh__s'", "lake.duckdb")
    return project.rows(f"SELECT id, v FROM mesh__s.{table} ORDER BY id", "lake.duckdb")


def test_a_held_batch_takes_back_its_statements(tmp_path):
    project = Player(tmp_path)
    model = """
        MODEL (name lake.s.a, kind INCREMENTAL_UNMANAGED, audits (not_null(columns := (v))));
        SELECT id, v FROM lake.raw.inbox;
        DELETE FROM lake.raw.inbox;
    """
    project.write({"config.yaml": CONFIG, "models/a.sql": model})
    project.sql("CREATE SCHEMA raw; CREATE TABLE raw.inbox AS SELECT 1 AS id, 1 AS v", "lake.duckdb")
    project.run(f"plan --auto-apply --execution-time {date(2)}")
    project.sql("INSERT INTO raw.inbox VALUES (2, 2), (3, NULL)", "lake.duckdb")
    project.run(f"run --execution-time {date(3)}", ok=False)
    project.sql("UPDATE raw.inbox SET v = id", "lake.duckdb")
    project.run(f"run --execution-time {date(3)}")
    assert (stored(project), project.rows("FROM raw.inbox", "lake.duckdb")) == ([[1, 1], [2, 2], [3, 3]], [])


@pytest.mark.parametrize("commit", [1, 2, 3], ids=["the note", "the rows", "the record"])
def test_a_kill_before_any_commit_counts_once_and_reaches_the_reader(tmp_path, monkeypatch, commit):
    project = Player(tmp_path)
    query = f"SELECT 1 AS id, DATE '{date(1)}' AS day, SUM(v)::INT AS v FROM lake.raw.t WHERE raw.t.{IN_BATCH}"
    project.write({
        "config.yaml": CONFIG,
        "models/a.sql": f"MODEL (name lake.s.a, kind {TOTAL}); {query}",
        "models/b.sql": f"MODEL (name s.b, kind {by_time()}); SELECT day, v FROM lake.s.a WHERE {IN_BATCH}",
    })  # fmt: skip
    days = f"VALUES (DATE '{date(1)}', 1), (DATE '{date(2)}', 10)"
    project.sql(f"CREATE SCHEMA raw; CREATE TABLE raw.t (day, v) AS {days}", "lake.duckdb")
    project.run(f"plan --auto-apply --execution-time {date(2)}")
    send, commits = DuckDB.send, []

    def dying(self, text, parameters=()):
        if "__receipt" in text or (commits and text == "COMMIT"):
            commits.append(text)
        if len(commits) == commit + 1 and text == "COMMIT":
            raise Killed
        return send(self, text, parameters)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(DuckDB, "send", dying)
        project.run(f"run --execution-time {date(3)}")
    project.run(f"run --execution-time {date(3)}")
    assert project.rows("SELECT v FROM s.b") == [[11]]
    assert project.rows("SELECT COUNT(*) FROM mesh.batches WHERE model = 'lake.s.a'") == [[2]]
