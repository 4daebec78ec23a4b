import pytest

from tests.project.support import CONFIG, PLAN, build, load, model, rows


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("MODEL (name m.a);\n\nSELECT 1 +", 3, "syntax error"),
        ("MODEL (name m.a,\n  onwer me);\nSELECT 1", 2, "unknown property 'onwer' in MODEL. Did you mean 'owner'?"),
        ("MODEL (name m.a,\n  audits (not_nul(columns := a)));\nSELECT 1", 2, "Did you mean 'not_null'?"),
        ("MODEL (name m.a, kind INCREMENTAL_BY_UNIQUE_KEY (\nunique_key a, lookback -1));\nSELECT 1", 2, "0 or more"),
        ("MODEL (name m.a,\n  kind FUL);\nSELECT 1", 2, "Did you mean 'FULL'?"),
        ("MODEL (name m.a,\n  kind CUSTOM (materialization 'x'));\nSELECT 1", 2, "CUSTOM is not supported"),
        ("MODEL (name m.a,\n  physical_version 'x');\nSELECT 1", 2, "'physical_version' is not supported"),
        ("MODEL (name m.a,\n  cron 'often');\nSELECT 1", 2, "cron"),
        ("MODEL (name m.a)\nSELECT 1", 2, "a semicolon is missing"),
        ("MODEL (name m.a);", 1, "no SELECT"),
        ("MODEL (name m.a);\nSELECT 'a", 2, "never closed"),
        ("MODEL (name m.a);\nFROM m.a", 1, "cycle"),
        ("MODEL (name m.a, kind SEED (\n  path 'none.csv'));", 2, "does not exist"),
    ],
)
def test_mistake_has_file_line_and_cause(tmp_path, text, line, cause):
    project = load(tmp_path, {"models/a.sql": text, "models/b.sql": model("m.b", "SELECT 1")})
    assert (list(project.models), str(project.problems["m.a"].at)) == (["m.b"], f"models/a.sql:{line}")
    assert cause in project.problems["m.a"].message


@pytest.mark.parametrize(
    ("properties", "field", "expected"),
    [
        ("OWNER data-eng@example.com", "owner", "data-eng@example.com"),
        ("tags ['a', b],", "tags", ("a", "b")),
        ('start "2024-02-01"', "start", "2024-02-01"),
        ("cron @hourly", "unit", "hour"),
        ("grains [id, (a, b)]", "grains", (("id",), ("a", "b"))),
        ("depends_on [Raw.T, warehouse.raw.u]", "parents", ("raw.t", "raw.u")),
        ("kind incremental_by_time_range (time_column = day, lookback := 2)", "lookback", 2),
        ('dialect postgres, columns (Id INT, "Day" DATE)', "columns", {"id": "INT", "Day": "DATE"}),
    ],
)
def test_spellings(tmp_path, properties, field, expected):
    project = load(tmp_path, {"models/a.sql": model("M.A", "SELECT 1", properties)})
    assert getattr(project.models["m.a"], field) == expected


def test_a_time_format_may_be_written_in_letters(tmp_path):
    kind = "kind INCREMENTAL_BY_TIME_RANGE (time_column (day, 'YYYY-MM-dd'))"
    files = {"models/a.sql": model("m.a", "SELECT unnest(['2024-01-02', '2024-01-09']) AS day", kind)}
    assert rows(build(tmp_path, CONFIG | files), "FROM m.a") == [("2024-01-02",)]


def test_a_cte_does_not_hide_models_of_its_name(tmp_path):
    query = """
        WITH customer AS (SELECT id FROM src1.customer UNION ALL SELECT src2.customer.id FROM src2.customer)
        SELECT sum(id)::INT AS total FROM customer
    """

    def sources(factor):
        return {f"models/{n}.sql": model(f"src{n}.customer", f"SELECT {n * factor} AS id") for n in (1, 2)}

    files = CONFIG | sources(1) | {"models/all.sql": model("m.total", query)}
    assert load(tmp_path, files).models["m.total"].parents == ("src1.customer", "src2.customer")
    player = build(tmp_path, {})
    player.write(sources(10))
    player.run(PLAN.replace("plan", "plan dev"))
    assert rows(player, "SELECT * FROM m.total, m__dev.total") == [(3, 30)]


def test_any_name_is_a_model_of_its_own(tmp_path):
    names = ['sales."注文"', 'sales."顧客"', 'sales."net total"']
    files = {f"models/{n}.sql": model(name, f"SELECT {n} AS n") for n, name in enumerate(names)}
    files["models/all.sql"] = model("sales.everything", " UNION ALL ".join(f"FROM {name}" for name in names))
    assert rows(build(tmp_path, CONFIG | files), "FROM sales.everything ORDER BY 1") == [(0,), (1,), (2,)]
