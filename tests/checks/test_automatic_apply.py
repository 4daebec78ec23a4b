import pytest

from airflow_provider_mesh.core import api
from airflow_provider_mesh.core.common.environments import Policy
from airflow_provider_mesh.core.execution.session import open_session
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.planning.request import Deploy, Request

TEST = "t: {model: b, inputs: {a: [{id: 1}]}, outputs: {query: [{id: 1}]}}"
FAILING = {"tests/test_b.yaml": TEST.replace("{query: [{id: 1}]}", "{query: []}")}
STRICT = {"config.yaml": "linter: {enabled: true, rules: [nomissingunittest]}"}
NEW_A = {"models/a.sql": "SELECT id + 1 AS id FROM raw.orders"}
FILES = {
    "models/a.sql": "SELECT id FROM raw.orders",
    "models/b.sql": "SELECT id FROM a",
    "models/c.sql": "SELECT refund FROM raw.refunds",
    "tests/test_b.yaml": TEST,
}


@pytest.mark.parametrize(
    "edits, refused",
    [
        pytest.param(FAILING | STRICT, {}, id="an ordinary tick checks nothing"),
        pytest.param(FAILING | NEW_A, {"models.b": "the test t"}, id="an ancestor changed"),
        pytest.param(FAILING | {"models/c.sql": "SELECT 1 AS refund"}, {}, id="an unrelated model changed"),
        pytest.param(STRICT | NEW_A, {"models.a": "TS0703"}, id="only what changed is linted"),
        pytest.param({"models/c.sql": "SELECT nope FROM raw.refunds"} | NEW_A, {"models.c": "TS0400"}, id="types"),
        pytest.param({"tests/test_b.yaml": "t: {model: b"} | NEW_A, {"models.b": "not valid YAML"}, id="bad YAML"),
        pytest.param(
            {"config.yaml": "linter: {enabled: true, rules: [nope]}", "models/c.sql": "SELECT 1 AS refund"},
            {"models.c": "unknown rule"},
            id="bad settings stop changes only",
        ),
    ],
)
def test_a_dag_refuses_only_what_changed_and_fails(shop, edits, refused):
    shop.write(FILES)
    shop.run("plan --auto-apply")
    shop.write(edits)
    config = load_config(shop.folder)
    with open_session(config, read_only=True) as session:
        request = Request(run_id="tick", now=1_900_000_000, policy=Policy.AUTOMATIC, change=Deploy(), dag="shop")
        found = api.plan(session, request, load_project(config)).plan.run.refused
    assert found.keys() == refused.keys()
    assert all(words in found[name] for name, words in refused.items())


def test_skip_tests(shop):
    shop.write(FILES | FAILING)
    shop.run("plan --dry-run", ok=False, mentions=["the test t of models.b failed"])
    shop.run("plan --auto-apply --skip-tests")
    shop.query("SELECT * FROM models.b", [[1]])
