import pytest

COPY = "SELECT * FROM raw.t"
NESTED = "{id: 1, tags: [a, b], at: {x: 1.5, on: [2024-01-02]}}"
PYTHON_MODEL = """
from sqlmesh import model

@model("s.m", columns={"total": "int", "day": "date"})
def execute(context, start, **kwargs):
    table = context.resolve_table("raw.t")
    frame = context.fetchdf(f"SELECT sum(a) AS total, current_date AS day FROM {table}")
    yield frame.assign(total=frame.total * context.var("rate"))
"""


def write(project, query, given, expected, more=""):
    test = f"t:\n  model: s.m\n  inputs:\n    raw.t: {given}\n  outputs:\n    query: {expected}\n  {more}"
    project.write({"models/m.sql": f"MODEL (name s.m);\n{query}", "tests/test_m.yaml": test})


@pytest.mark.parametrize(
    "query, given, expected",
    [
        (COPY, "[{a: 1}, {a: 2}]", "[{A: 2}, {a: 1}]"),
        (COPY, "[{order: 1, net total: 2}]", "[{order: 1, net total: 2}]"),
        (COPY, "[{a: 1}, {b: x}]", "[{a: 1, b: null}, {b: x}]"),
        (COPY, "[{a: 1}, {a: 2.5}]", "[{a: 1}, {a: 2.5}]"),
        (COPY, f"[{NESTED}]", f"[{NESTED}]"),
        (
            COPY,
            "{columns: {a: 'MAP(TEXT, INT)', j: JSON}, rows: [{a: {k: 1}, j: {z: [1]}}]}",
            "[{a: {k: 1}, j: {z: [1]}}]",
        ),
        (COPY, "{columns: {a: 'STRUCT(x INT, y TEXT)[]'}, rows: [{a: [{x: 1}]}, {a: []}]}", "[{a: [{x: 1}]}, {a: []}]"),
        (COPY, "{columns: {a: INT}, rows: []}", "[]"),
        (COPY, "{columns: {a: INT, b: TEXT}, query: SELECT 1 AS a}", "{query: SELECT 1 AS a}"),
        (COPY, '{format: csv, columns: {a: TEXT}, rows: "a;b\\n1.10;2\\n"}', "[{a: '1.10', b: 2}]"),
        (COPY, '{format: csv, csv_settings: {sep: "#"}, rows: "a#b\\n1#\\n"}', "[{a: 1}]"),
        (COPY, "[{a: 1, b: 2}]", "{partial: true, rows: [{b: 2}]}"),
        (COPY, "[{a: 2024-01-02 03:00:00+01:00}]", "[{a: 2024-01-02 02:00:00}]"),
        (
            "SELECT typeof(a) AS a, typeof(b) AS b FROM raw.t",
            "[{a: 2024-01-02, b: '2024-01-02'}]",
            "[{a: DATE, b: VARCHAR}]",
        ),
        ("SELECT a FROM raw.t", "{columns: {unread: INT}, rows: [{a: 1, unread: noon}]}", "[{a: 1}]"),
        ("SELECT a / 3 AS a FROM raw.t", "[{a: 1}]", "[{a: 0.333333}]"),
        ("SELECT a::DECIMAL(9, 2) AS a FROM raw.t", "[{a: 1.5}]", "[{a: 1.50}]"),
        ("SELECT a FROM raw.t ORDER BY a DESC", "[{a: 1}, {a: 2}]", "[{a: 2}, {a: 1}]"),
        ("CREATE MACRO twice(x) AS x * 2;\nSELECT twice(a) AS a FROM raw.t", "[{a: 1}]", "[{a: 2}]"),
        ("SELECT @STAR(raw.t, exclude := [b]) FROM raw.t", "[{a: 1, b: 2}]", "[{a: 1}]"),
    ],
)
def test_passes(project, query, given, expected):
    write(project, query, given, expected)
    project.run("test", mentions=["1 of 1 tests passed"])
    assert not (project.folder / "warehouse.duckdb").exists()


@pytest.mark.parametrize(
    "query, given, expected, shown",
    [
        (COPY, "[{a: 1, b: x}]", "[{a: 1, b: y}]", ["test_m.yaml:6", "differ in b", '-  1  "y"', '+  1  "x"']),
        (COPY, "[{a: 1}, {a: 1}]", "[{a: 1}]", ["0 row(s) missing (-), 1 unexpected"]),
        (COPY, "[{a: 1}]", "{partial: true, rows: []}", ["1 unexpected"]),
        (COPY, "[{a: 2}]", "[{a: 1.5}]", ["-  1.5"]),
        (COPY, "[{a: [2]}]", "[{a: [1.5]}]", ["-  [1.5]"]),
        (COPY, "[{a: ''}]", "[{a: null}]", ["-  NULL"]),
        (COPY, "[{a: 2024-01-02}]", "[{a: 2024-01-02 10:00:00}]", ["differ in a"]),
        ("SELECT a::DECIMAL(12, 2) AS a FROM raw.t", "[{a: 1000000.01}]", "[{a: 1000000.02}]", ["differ in a"]),
        ("SELECT a FROM raw.t ORDER BY a", "[{a: 1}, {a: 2}]", "[{a: 2}, {a: 1}]", ["another order"]),
        (COPY, "[{amount: 1}]", "{partial: true, rows: [{amont: 1}]}", ["test_m.yaml:6", "mean 'amount'"]),
        (COPY, "[{a: 1}]", "[{a: one}]", ["test_m.yaml:6", "'one'"]),
        (COPY, "[{a: 1}]", "[{a: [1]}]", ["test_m.yaml:6", "not a value of the type INT"]),
        (COPY, "[1, 2]", "[]", ["test_m.yaml:4", "expected `object`"]),
        (COPY, "[]", "[]", ["test_m.yaml:4", "columns: {id: INT}"]),
        (COPY, "{row: []}", "[]", ["test_m.yaml:4", "mean 'rows'"]),
        (COPY, "{rows: [], query: SELECT 1}", "[]", ["test_m.yaml:4", "one of rows"]),
        (COPY, "{path: nope.csv}", "[]", ["test_m.yaml:4", "nope.csv does not exist"]),
        (COPY, "{query: SELECT nope}", "[]", ["test_m.yaml:4", "nope"]),
        (COPY, "[{a: 1}", "[]", ["test_m.yaml:", "not valid YAML"]),
        ("SELECT b FROM raw.t", "[{a: 1}]", "[]", ["models/m.sql:2", "TS0400"]),
        ("SELECT a FROM raw.t, raw.u", "[{a: 1}]", "[]", ["test_m.yaml:3", "reads raw.u"]),
    ],
)
def test_fails(project, query, given, expected, shown):
    write(project, query, given, expected)
    project.run("test", ok=False, mentions=shown)


def test_execution_time_stops_the_clock(project):
    query = "SELECT current_date AS d, now() AS n, today() - 1 AS y, @execution_ds AS e, @rate AS r FROM raw.t"
    expected = "[{d: 2024-03-01, n: 2024-03-01 10:00:00, y: 2024-02-29, e: '2024-03-01', r: 3}]"
    write(project, query, "[{a: 1}]", expected, "vars: {execution_time: 2024-03-01 12:00:00+02:00, rate: 3}")
    project.write({"config.yaml": "variables: {rate: 1}"})
    project.run("test", mentions=["1 of 1"])


def test_jinja_sees_the_projects_variables(project):
    write(project, COPY, "[{a: 7}]", "[{a: {{ var('rate') }} }]")
    project.write({"config.yaml": "variables: {rate: 7}"})
    project.run("test", mentions=["1 of 1"])


@pytest.mark.parametrize("total, ok", [(30, True), (31, False)])
def test_a_python_model(project, total, ok):
    expected = f"[{{total: {total}, day: 2024-03-01}}]"
    write(project, "", "[{a: 1}, {a: 2}]", expected, "vars: {execution_time: 2024-03-01, rate: 10}")
    project.delete(["models/m.sql"])
    project.write({"models/m.py": PYTHON_MODEL})
    project.run("test", ok=ok, mentions=["1 of 1" if ok else "differ in total"])


def test_inputs_take_their_types_from_the_models_above(project):
    test = """
t:
  model: c
  inputs: {b: [{code: 7}]}
  outputs: {query: [{kind: VARCHAR, next: null, own: 0}]}
"""
    project.write(
        {
            "models/a.sql": "SELECT code::TEXT AS code, day::DATE AS day FROM raw.t",
            "models/b.sql": "SELECT * FROM a",
            "models/c.sql": "SELECT typeof(code) AS kind, day + 1 AS next, (SELECT count(*) FROM c) AS own FROM b",
            "tests/c.yml": test,
        }
    )
    project.run("test", mentions=["1 of 1"])
    project.write({"tests/c.yml": test.replace("code: 7", "cod: 7")})
    project.run("test", ok=False, mentions=["tests/c.yml:4", "Did you mean 'code'?"])


@pytest.mark.parametrize(
    "name, text",
    [
        ("rows.csv", "\ufeffa;b\r\n1;x\r\n;\r\n"),
        ("rows.yaml", "- {a: 1, b: x}"),
        ("rows.yaml", "\ufeffrows:\r\n- {a: 1, b: x}\r\n"),
    ],
)
def test_rows_in_a_file(project, name, text):
    write(project, COPY, f"{{path: tests/data/{name}}}", "[{a: 1, b: x}]")
    project.write({f"tests/data/{name}": text})
    project.run("test", mentions=["1 of 1"])


@pytest.mark.parametrize(
    "arguments, ok, shown",
    [
        ("", False, "2 of 4"),
        ("tests/sub", True, "1 of 1"),
        ("tests/test_a.yaml", False, "1 of 3"),
        ("tests/test_a.yaml::good tests/sub/test_b.yaml", True, "2 of 2"),
        ("-k good", True, "1 of 1"),
        ("-k 'test_b*ine' -k good", True, "2 of 2"),
        ("-k stray", False, "was skipped: there is no such model. Did you mean 's.m'?"),
        ("-k nothing", False, "no test matches"),
        ("tests/test_a.yaml::god", False, "Did you mean 'tests/test_a.yaml::good'?"),
    ],
)
def test_selection(project, arguments, ok, shown):
    def case(name, value, model="s.m"):
        return f"{name}: {{model: {model}, outputs: {{query: [{{a: {value}}}]}}}}\n"

    project.write(
        {
            "models/m.sql": "MODEL (name s.m);\nSELECT 1 AS a",
            "tests/test_a.yaml": case("good", 1) + case("bad", 2) + case("stray", 1, "s.mm"),
            "tests/sub/test_b.yaml": case("fine", 1),
        }
    )
    project.run(f"test {arguments}", ok=ok, mentions=[shown])


@pytest.mark.parametrize(
    "kind, column",
    [("INCREMENTAL_BY_TIME_RANGE (time_column updated_at)", "updated_at"), ("SCD_TYPE_2 (unique_key id)", "valid_to")],
)
def test_an_input_has_the_columns_of_its_kind(project, kind, column):
    write(project, f"SELECT id, typeof({column}) AS kind FROM raw.t", "[{id: 1}]", "[{id: 1, kind: TIMESTAMP}]")
    parent = f"MODEL (name raw.t, kind {kind});\nSELECT id::INT AS id, at_time::TIMESTAMP AS updated_at FROM far.t"
    project.write({"models/t.sql": parent})
    project.run("test", mentions=["1 of 1"])
