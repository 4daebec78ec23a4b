"""The manual's examples run, and its links lead somewhere. The tutorial is played by test_tutorial.py."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.loaders.registry import load_project
from tests.conformance.player import DEFAULT_CONFIG, Player
from tests.project.support import PLAN, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = """
    CREATE SCHEMA raw;
    CREATE TABLE raw.orders AS SELECT 1 AS id, DATE '2024-01-01' AS order_date, order_date AS ordered_on,
        'ann' AS customer, 5 AS amount, 2 AS quantity;
    CREATE TABLE raw.north_orders AS FROM raw.orders;
    CREATE TABLE raw.south_orders AS FROM raw.orders;
    CREATE TABLE raw.signups AS SELECT 1 AS id, 'ann@example.com' AS email
"""
ORDERS = "MODEL (name shop.orders, kind FULL{}); SELECT id, amount, quantity FROM raw.orders"
TOTAL = """
    MODEL (name shop.total, kind FULL);
    WITH paid AS (SELECT id, amount FROM raw.orders WHERE state = 'paid') SELECT SUM(amount) * @rate AS total FROM paid
"""
# What the DAG examples take for granted.
DAG_PREAMBLE = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset
from airflow_provider_mesh import MeshDag, model_asset

load, export = EmptyOperator(task_id="load"), EmptyOperator(task_id="export")
"""


class Example(NamedTuple):
    place: str
    language: str
    text: str


EXAMPLES = [
    Example(f"{page.name}:{text[: block.start()].count(chr(10)) + 1}", *block.groups())
    for page in PAGES
    if page.name != "tutorial.md"
    for text in [page.read_text(encoding="utf-8")]
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
]
MODELS_PAGE = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
# One or more models, and then the rows of the last.
KIND_EXAMPLES = {
    re.findall(r"kind (\w+)", blocks)[-1]: (re.findall(r"```sql\n([^`]*)```", blocks), rows)
    for blocks, rows in re.findall(r"((?:```sql\n[^`]*```\n\n)+)```text\n([^`]*)```", MODELS_PAGE)
}


def examples(language, pattern=""):
    """Those that no test of a kind plays."""
    of_kinds = [model for models, _ in KIND_EXAMPLES.values() for model in models]
    found = [
        example
        for example in EXAMPLES
        if example.language == language and re.search(pattern, example.text) and example.text not in of_kinds
    ]
    assert found
    return pytest.mark.parametrize("text", [pytest.param(one.text, id=one.place) for one in found])


@pytest.fixture
def shop(tmp_path):
    player = Player(write(tmp_path, {"config.yaml": DEFAULT_CONFIG}))
    player.sql(SOURCES)
    return player


@examples("sql")
def test_sql_builds(shop, text):
    [below] = [one.text for one in EXAMPLES if one.text.startswith("AUDIT")]
    if text == below:
        text = ORDERS.format(", audits (below(column := quantity))")
    elif text.endswith("  )\n);\n"):
        text += "SELECT * FROM raw.orders"
    path = re.match(r"-- (models/\S+)", text)
    shop.write({path[1] if path else "models/example.sql": text, "audits/below.sql": below})
    shop.run(PLAN)
    for name in load_project(load_config(shop.folder)).models:
        assert len(shop.rows(f"FROM {name}")) == 1


@pytest.mark.parametrize("kind", KIND_EXAMPLES)
def test_a_kind_leaves_the_rows_shown(shop, kind):
    models, shown = KIND_EXAMPLES[kind]
    [seed] = [example.text for example in EXAMPLES if example.language == "csv"]
    [source] = [example.text for example in EXAMPLES if example.text.startswith("At the run on 2 January")]
    lines = [line.split() for line in source.splitlines()[2:]]
    shop.write({"seeds/zones.csv": seed} | {f"models/{number}.sql": text for number, text in enumerate(models)})
    for command, day, side in ("plan --auto-apply", "2024-01-02", slice(3)), ("run", "2024-01-03", slice(3, 6)):
        values = ", ".join(str(tuple(line[side])) for line in lines)
        shop.sql("CREATE OR REPLACE TABLE raw.customers (id INT, tier TEXT, updated_at DATE)")
        shop.sql(f"INSERT INTO raw.customers VALUES {values}")
        shop.run(f"{command} --execution-time {day}")
    name = re.search(r"name ([\w.]+)", models[-1])[1]
    assert shop.run(f"fetchdf 'FROM {name} ORDER BY ALL'") == shown


def test_each_heading_of_a_kind_has_its_example():
    headings = re.findall(r"^### ([A-Z_2]+)\b", MODELS_PAGE, re.MULTILINE)
    assert list(KIND_EXAMPLES) == [*headings, "SEED"]


def test_the_lookback_is_drawn_as_it_loads(shop):
    [drawing] = [example.text for example in EXAMPLES if "loaded again by the lookback" in example.text]
    runs = re.findall(r"^Run on (\d) January +((?:[.LN] *)+)", drawing, re.MULTILINE)
    assert len(runs) == 4
    model = """
        MODEL (name shop.days, kind INCREMENTAL_BY_TIME_RANGE (time_column day, lookback 2));
        SELECT range::DATE AS day, DAY(@execution_date) AS run
        FROM range(DATE '2024-01-01', DATE '2024-02-01', INTERVAL 1 DAY)
    """
    shop.write({"models/days.sql": model})
    loaded = 0
    for day, marks in runs:
        shop.run(f"{'run' if loaded else 'plan --auto-apply'} --execution-time 2024-01-0{day}")
        rows = shop.rows("SELECT DAY(day), run FROM shop.days ORDER BY day")
        assert marks.split() == ["N" if date > loaded else "L" if run == int(day) else "." for date, run in rows]
        loaded = len(rows)


@examples("yaml", r"\A(?!- name|test_)")
def test_a_config_loads(tmp_path, monkeypatch, text):
    for name in re.findall(r"env_var\('(\w+)'\)", text):
        monkeypatch.setenv(name, "https://hooks.example.com/a-secret")
    text = "notification_targets:\n" * text.startswith("  - ") + text
    config = load_config(write(tmp_path, {"config.yaml": text}))
    if kind := re.search(r"type: (duckdb|postgres|trino)", text):
        assert config.connection.dialect == kind[1]
    assert config.alerts.is_empty == ("notification_targets" not in text)


@examples("yaml", r"\A- name")
def test_an_external_model_is_audited(shop, text):
    shop.write({"external_models.yaml": text, "models/ids.sql": "SELECT id FROM raw.orders"})
    shop.sql("UPDATE raw.orders SET id = NULL")
    shop.run(PLAN, ok=False, mentions=["not_null"])


@examples("yaml", r"\Atest_")
def test_a_unit_test_passes_and_fails_as_shown(shop, text):
    config = DEFAULT_CONFIG + "variables: {rate: 1}"
    shop.write({"config.yaml": config, "tests/test_total.yaml": text, "models/total.sql": TOTAL})
    assert shop.run("test") == "1 of 1 tests passed.\n"
    [failure] = [example.text for example in EXAMPLES if example.text.startswith("tests/test_total.yaml:")]
    shop.write({"models/total.sql": TOTAL.replace("FROM paid", "FROM raw.orders")})
    assert failure in shop.run("test", ok=False)


@examples("python", r"\A# macros/")
def test_a_python_macro_expands(shop, text):
    model = "MODEL (name shop.prices); SELECT @cents(1.234) AS whole, @cents(1.234, 1) AS tenths"
    shop.write({"macros/money.py": text, "models/prices.sql": model})
    shop.run(PLAN)
    shop.query("FROM shop.prices", [[123, 123.4]])


@examples("python", r"\A# models/")
def test_a_python_model_builds(shop, text):
    shop.write({"models/scores.py": text, "models/orders.sql": ORDERS.format("")})
    shop.run(PLAN)
    shop.query("FROM shop.scores", [[1, 0.5]])


@examples("python", r"from sqlmesh\.core\.config")
def test_a_python_config_names_the_warehouse(shop, text):
    shop.delete(["config.yaml"])
    shop.write({"config.py": text, "models/one.sql": "MODEL (name reports.one); SELECT 1 AS id"})
    shop.run(PLAN, env={"DB": "other.duckdb"})
    shop.query("FROM reports.one", [[1]], database="other.duckdb")


@pytest.mark.slow
@examples("python", r"\A(?!# macros/|# models/|[\s\S]*from sqlmesh\.core\.config)")
def test_a_dag_parses(tmp_path, monkeypatch, text):
    from airflow.sdk import DAG

    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "home"))
    write(tmp_path, {f"{project}/models/one.sql": "SELECT 1 AS n" for project in ("shop", "marts")})
    found = {"__name__": "example"}
    exec(compile(DAG_PREAMBLE + re.sub(r"(with DAG\(.*\)):", r"\1 as dag:", text), tmp_path / "dag.py", "exec"), found)
    assert isinstance(found["dag"], DAG)
    found["dag"].validate()


@examples("sh", r"\Amesh ")
def test_commands_run(shop, text):
    shop.write({"config.yaml": DEFAULT_CONFIG + "plan: {auto_apply: true}", "models/orders.sql": ORDERS.format("")})
    shop.run("plan")
    shop.write({"models/orders.sql": ORDERS.format("").replace("amount", "amount * 2 AS amount")})
    for line in text.splitlines():
        shop.run(shlex.join(shlex.split(line, comments=True)[1:]))
    shop.query("SELECT amount FROM shop.orders", [[10]])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], anchor
