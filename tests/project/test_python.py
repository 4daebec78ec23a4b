import sys

import pytest

from tests.conformance.player import Player
from tests.project.support import CONFIG, PLAN, build, load, model, rows

FILES = CONFIG | {
    ".env": "GREETING=hello",
    "data/word.txt": "beside",
    "names.py": "SOURCE = 'p.source'",
    "models/source.sql": model("p.source", "SELECT 7 AS id"),
    "models/kinds.py": """
        import pandas as pd
        from sqlmesh import model
        from sqlmesh.core.model import IncrementalByTimeRangeKind, IncrementalByUniqueKeyKind, TimeColumn

        @model(
            "p.by_day",
            kind=IncrementalByTimeRangeKind(time_column=TimeColumn(column="day", format="%Y%m%d"), batch_size=1),
            columns={"day": "text"},
            audits=[("accepted_values", {"column": "day", "is_in": ["20240101", "20240102", "no such day"]})],
            session_properties={"unused": 1},
        )
        def execute(start, **kwargs):
            yield pd.DataFrame({"day": [start.strftime("%Y%m%d"), "19990101"]})

        @model("p.keyed", kind=IncrementalByUniqueKeyKind(unique_key=["id"], batch_size=1), columns={"id": "int"})
        def execute(ctx):
            return pd.DataFrame({"id": [1]})
    """,
    "models/reader.py": """
        import os
        from pathlib import Path
        from names import SOURCE
        from sqlmesh import model

        def table(context):
            return context.resolve_table(SOURCE)

        @model("p.reader", columns={"id": "int"})
        def reader(context, **kwargs):
            return context.fetchdf(f"SELECT id + 1 AS id FROM {table(context)}")

        @model("p.surroundings", columns={"text": "text"})
        def surroundings(context, **kwargs):
            return f"SELECT '{os.environ['GREETING']} {Path('data/word.txt').read_text()}' AS text"
    """,
    "models/loop.py": """
        from sqlmesh import model

        for number in (1, 2):
            @model(f"p.loop_{number}", is_sql=True, kind="FULL")
            def query(evaluator, number=number):
                return f"SELECT {number} AS n"
    """,
}


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("by_day", [("20240101",), ("20240102",)]),
        ("keyed", [(1,)]),
        ("reader", [(8,)]),
        ("surroundings", [("hello beside",)]),
        ("loop_1", [(1,)]),
        ("loop_2", [(2,)]),
    ],
)
def test_python_model(built, view, expected):
    assert rows(built, f"FROM p.{view} ORDER BY 1") == expected


def test_each_model_of_a_file_has_its_own_parents(tmp_path):
    models = load(tmp_path, FILES).models
    assert (models["p.reader"].parents, models["p.surroundings"].parents) == (("p.source",), ())
    assert not {"sqlmesh", "names", "models"} & set(sys.modules)


def test_an_edit_inside_a_loop_rebuilds(tmp_path):
    player = build(tmp_path, CONFIG | {"models/loop.py": FILES["models/loop.py"]})
    build(tmp_path, {"models/loop.py": FILES["models/loop.py"].replace("{number} AS", "{number}0 AS")})
    assert rows(player, "FROM p.loop_2") == [(20,)]


def test_a_signal_holds_back_the_intervals_that_are_not_ready(tmp_path):
    properties = "kind INCREMENTAL_BY_TIME_RANGE (time_column day), signals (until(day := 1))"
    signal = """
        from sqlmesh import DatetimeRanges, signal

        @signal()
        def until(batch: DatetimeRanges, day: int):
            return [(start, end) for start, end in batch if start.day <= day]
    """
    query = "SELECT range::DATE AS day FROM range(DATE '2024-01-01', DATE '2024-01-09', INTERVAL 1 DAY)"
    build(tmp_path, CONFIG | {"signals/ready.py": signal, "models/a.sql": model("p.a", query, properties)})
    player = Player(tmp_path)
    assert rows(player, "SELECT day::TEXT FROM p.a") == [("2024-01-01",)]

    player.write({"models/a.sql": model("p.a", query, properties.replace("1", "9"))})
    player.run(PLAN)
    assert rows(player, "SELECT count(*) FROM p.a") == [(2,)]


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("x = 1\ndef (", "models/a.py:2: SyntaxError"),
        ("x = 1\nimport sys; sys.exit(3)", "models/a.py:2: SystemExit"),
        ("from sqlmesh import Context", "models/a.py:1: ImportError: 'Context' is a part of SQLMesh"),
        ("from sqlmesh.utils import odd\nodd()", "models/a.py:2: ImportError: 'sqlmesh.utils.odd' is a part"),
        ("from sqlmesh import model\n@model('p.a', knid='FULL')\ndef f(c): ...", "models/a.py:2: unknown property"),
        ("from sqlmesh import model\n@model('p.a', is_sql=True)\ndef f(c): ...", "models/a.py:2: with is_sql=True"),
    ],
)
def test_mistake_has_file_line_and_cause(tmp_path, source, error):
    [problem] = load(tmp_path, {"models/a.py": source}).problems.values()
    assert str(problem).startswith(error)
