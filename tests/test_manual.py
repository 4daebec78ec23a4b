"""The manual's examples run, and its links lead somewhere."""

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
    for text in [page.read_text(encoding="utf-8")]
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
]


def examples(language, pattern=""):
    found = [one for one in EXAMPLES if one.language == language and re.search(pattern, one.text)]
    assert found
    return pytest.mark.parametrize("text", [pytest.param(one.text, id=one.place) for one in found])


@pytest.fixture
def shop(tmp_path):
    player = Player(write(tmp_path, {"config.yaml": DEFAULT_CONFIG, "seeds/zones.csv": "zip,since\n00501,2024-01-01"}))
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
def test_a_unit_test_passes(shop, text):
    config = DEFAULT_CONFIG + "variables: {rate: 1}"
    shop.write({"config.yaml": config, "tests/test_total.yaml": text, "models/total.sql": TOTAL})
    shop.run("test", mentions=["1 "], omits=["skipped"])


@examples("python", "from sqlmesh")
def test_a_projects_python_runs(shop, text):
    path = re.match(r"# (\S+\.py)", text)
    if not path:
        shop.delete(["config.yaml"])
    query = "SELECT 1 AS id, @cents(1.5) AS cents" if "def cents" in text else "SELECT 1 AS id"
    shop.write({path[1] if path else "config.py": text, "models/orders.sql": f"MODEL (name shop.orders); {query}"})
    shop.run(PLAN, mentions=["Promoted to prod"])


@pytest.mark.slow
@examples("python", r"\A(?![\s\S]*from sqlmesh)")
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
