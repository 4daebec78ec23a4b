"""The Models page for users with rights to single DAGs, in an Airflow that is served under a path prefix."""

import pytest
from playwright.sync_api import expect

from tests.airflow.browser import visitors_of
from tests.airflow.site import day
from tests.distributed.fab import FabStack

pytestmark = pytest.mark.xdist_group("access")

DAGS = """
    from airflow.sdk import DAG
    from airflow_provider_mesh import MeshDag, MeshTaskGroup

    with DAG("finance", is_paused_upon_creation=False):
        MeshTaskGroup("books", project="finance", mode="single")

    payroll = MeshDag("payroll", "payroll", schedule=None, mode="single", is_paused_upon_creation=False)
"""
MODEL = """
    MODEL (name {name}.totals, kind INCREMENTAL_BY_TIME_RANGE (time_column hour), cron '@hourly');
    SELECT UNNEST(GENERATE_SERIES(@start_ts::TIMESTAMP, @end_ts::TIMESTAMP, INTERVAL 1 HOUR)) AS hour
"""
READ_FINANCE = [("can_read", name) for name in ("Website", "Plugins", "DAG:finance")]
READ_MODELS = [*READ_FINANCE, ("can_read", "DAG Code"), ("can_read", "XComs")]
RUN_FINANCE = [("can_edit", "DAG:finance"), ("can_create", "DAG Runs"), ("can_read", "DAG Runs")]
USERS = {"accountant": [*READ_MODELS, *RUN_FINANCE], "auditor": READ_MODELS, "clerk": READ_FINANCE}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with FabStack(tmp_path_factory.mktemp("fab")) as airflow:
        for name in ("finance", "payroll"):
            (airflow.dags / name / "models").mkdir(parents=True)
            (airflow.dags / name / "config.yaml").write_text(f"model_defaults: {{start: {day(3)}}}")
            (airflow.dags / name / "models/totals.sql").write_text(MODEL.format(name=name))
        airflow.add_dag("finance", DAGS)
        runs = [airflow.trigger(name) for name in ("finance", "payroll")]
        for user, rights in USERS.items():
            airflow.add_user(user, rights)
        assert [airflow.wait_for_run(run).state for run in runs] == ["success", "success"]
        yield airflow


@pytest.mark.parametrize(
    ("user", "may_run"),
    [
        ("admin", {"finance": True, "payroll": True}),
        ("accountant", {"finance": True}),
        ("auditor", {"finance": False}),
        pytest.param("clerk", {}, id="the DAG without its code"),
    ],
)
def test_each_user_gets_only_the_projects_that_they_may_read(airflow, user, may_run):
    client = airflow.as_user(user)
    assert {project["dag_id"]: project["may_run"] for project in client.get("/mesh/projects").json()} == may_run
    for dag_id, group in (("finance", "books"), ("payroll", "")):
        query = {"group": group, "name": f"{dag_id}.totals", "start": str(day(2)), "end": str(day(2))}
        answers = [client.get(f"/mesh/dags/{dag_id}/{what}", **query) for what in ("models", "model", "preview")]
        assert [answer.status_code for answer in answers] == [200 if dag_id in may_run else 403] * 3


def test_the_page_its_links_and_its_buttons_work_under_the_prefix_for_a_user_with_one_dag(airflow):
    with visitors_of(airflow) as visitors:
        page = visitors.models_page("accountant", "payroll", "payroll.totals")
        expect(page.tab.locator(".mesh h2")).to_have_text("There is no project payroll to show.")
        page.tab.get_by_role("link", name="Open finance.books").click()
        expect(page.tab.get_by_label("Project").locator("option")).to_have_text(["finance.books"])
        page.open("finance.totals")
        expect(page.tab).to_have_url(page.address("finance.books", "finance.totals"))

        (airflow.dags / "finance/models/new.sql").write_text("MODEL (name finance.new, kind FULL); SELECT 1 AS id")
        airflow.reparse("finance")
        page.panel.locator(".cell").nth(1).click()
        page.panel.locator(".cell").nth(2).click(modifiers=["Shift"])
        hours = page.button("Backfill").inner_text().removeprefix("Backfill ")
        page.button("Backfill").click()
        expect(page.dialog.locator("td")).to_have_text(["finance.totals", hours, "finance.new", "is new"])
        run = page.confirm("Recompute", "finance")
        assert airflow.wait_for_run(run).state == "success"
        assert airflow.api("GET", run.path)["triggering_user_name"].startswith("accountant")
        expect(page.fact("It wrote")).to_have_text(f"2 rows {hours}")
        log = page.panel.get_by_role("link", name="Open the log").get_attribute("href")
        assert log.startswith(f"{airflow.url}/dags/finance/runs/manual__")
        assert log.endswith("/tasks/books.run")

        # The auditor may not read the DAG's runs, and sees the models all the same.
        page = visitors.models_page("auditor", "finance.books", "finance.new")
        expect(page.badge).to_have_text("Passed")
        expect(page.button("Run now")).to_be_disabled()
        expect(page.notices).to_be_empty()
