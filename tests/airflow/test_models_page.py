"""The Models page in Chromium, against a real Airflow."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.airflow.site import day, on_real_airflow

pytestmark = on_real_airflow
expect.set_options(timeout=90_000)

MARKUP = "<script>window.ran = true</script><img src=x onerror=window.ran=true>"
MODELS = {
    "models/sales.sql": f"""
        MODEL (
          name shop.sales,
          description '{MARKUP}',
          owner checkout,
          kind INCREMENTAL_BY_TIME_RANGE (time_column day),
          audits (accepted_range(column := amount, min_v := 0))
        );
        SELECT day, amount FROM raw.sales WHERE day BETWEEN @start_date AND @end_date
    """,
    "models/daily.sql": """
        MODEL (name shop.daily, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
        SELECT day, SUM(amount)::INT AS total FROM shop.sales WHERE day BETWEEN @start_date AND @end_date GROUP BY day
    """,
    "models/visits.sql": "MODEL (name shop.visits, kind FULL); SELECT 1 AS id",
}
SOURCES = f"""
    CREATE SCHEMA raw;
    CREATE TABLE raw.sales AS SELECT DATE '{day(0)}' - n::INT AS day, 10 AS amount FROM range(1, 9) AS days(n);
"""
DAGS = """
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG

    from airflow_provider_mesh import MeshDag, model_asset

    dag = MeshDag(dag_id="page", project="page")

    with DAG("page_reader", schedule=[model_asset("page", "shop.sales")], is_paused_upon_creation=False):
        EmptyOperator(task_id="read")
"""
SALES, DAILY, VISITS = (f"mesh://page/prod/shop.{name}" for name in ("sales", "daily", "visits"))


@pytest.fixture
def site(new_site):
    """Its mail server cannot start once the browser's event loop runs."""
    return new_site("page")


def test_a_held_batch_is_found_and_dealt_with(airflow, site, log_in):
    site.write(MODELS)
    site.sql(SOURCES)
    site.deploy(source=DAGS)
    first = site.first_run()
    page = log_in("admin")
    panel, dialog = page.locator(".mesh aside"), page.locator(".mesh dialog")

    def confirm(verb):
        dialog.get_by_role("button", name=verb).click()
        expect(dialog).to_have_count(0)
        run = airflow.runs("page")[-1]
        return run, airflow.wait_for_run(run).state

    def wait_for_readers(count):
        airflow.wait_until(lambda: len(airflow.runs("page_reader")) == count, f"run {count} of the reader")

    def event(first_day, last_day, rows):
        return {"start": f"{day(first_day)}T00:00:00+00:00", "end": f"{day(last_day - 1)}T00:00:00+00:00", "rows": rows}

    assert airflow.wait_for_run(first).state == "success"
    assert airflow.asset_events(first)[SALES] == event(8, 1, rows=8)
    assert "INSERT INTO" in airflow.api("GET", f"{first.path}/taskInstances/shop.sales")["rendered_fields"]["sql"]
    wait_for_readers(1)

    # Run now meets a bad row. Only the model that it does not touch has an event.
    site.sql(f"INSERT INTO raw.sales VALUES ('{day(1)}', -5)")
    page.get_by_role("link", name="Models").click()
    page.get_by_label("Project").select_option("page")
    page.locator(".mesh header").get_by_role("button", name="Run now").click()
    bad, state = confirm("Run")
    assert (state, list(airflow.asset_events(bad))) == ("failed", [VISITS])
    expect(page.locator(".node.blocked")).to_have_attribute("data-model", "shop.daily")

    page.get_by_label("Search models").fill("checkout")
    expect(panel.locator("button.row")).to_have_count(1)
    page.locator(".node.held").click()
    expect(panel.locator(".description")).to_have_text(MARKUP)
    assert page.evaluate("window.ran") is None
    panel.get_by_text("1 bad row").click()
    expect(panel.locator("details pre")).to_be_visible()
    expect(panel.locator("details pre")).to_contain_text("amount")
    expect(panel.locator(".cell.held")).to_have_attribute("title", f"{day(1)}: held")
    assert panel.get_by_role("link", name="Open the log").get_attribute("href").endswith("/tasks/shop.sales-audits")
    assert len(airflow.runs("page_reader")) == 1

    panel.get_by_role("button", name="Accept").click()
    accepted, state = confirm("Publish")
    assert (state, airflow.asset_events(accepted)) == ("success", {SALES: event(1, 1, 2), DAILY: event(1, 1, 1)})
    expect(panel).to_contain_text("accepted by admin")
    wait_for_readers(2)

    # A backfill says what it will do, and does that.
    site.sql("UPDATE raw.sales SET amount = 11")
    panel.locator(".cell").nth(2).drag_to(panel.locator(".cell").nth(4))
    panel.get_by_role("button", name=f"Backfill {day(6)} to {day(4)}").click()
    expect(dialog.locator("td")).to_have_text(["shop.sales", window := f"{day(6)} to {day(4)}", "shop.daily", window])
    assert confirm("Recompute")[1] == "success"
    assert [total for (total,) in site.sql("SELECT total FROM shop.daily ORDER BY day")] == [
        10,
        10,
        11,
        11,
        11,
        10,
        10,
        5,
    ]
    expect(panel.locator("dl")).to_contain_text("3 rows")
    expect(page.locator(".node.passed")).to_have_count(3)

    page.locator('[data-model="shop.visits"]').click()
    expect(panel.locator("h2")).to_have_text("shop.visits")
    panel.get_by_role("button", name="Run now").click()
    assert list(airflow.asset_events(confirm("Run")[0])) == [VISITS]

    # A viewer sees it all, in the dark theme too, and can start nothing.
    viewed = log_in("viewer", "dark")
    viewed.goto(page.url)
    expect(viewed.locator(".mesh aside h2")).to_have_text("shop.visits")
    expect(viewed.get_by_role("button", name="Run now")).to_have_count(0)
    light, dark = (one.locator(".badge").evaluate("badge => getComputedStyle(badge).color") for one in (page, viewed))
    assert light != dark

    outsider = airflow.as_user("outsider")
    query = {"name": "shop.sales", "start": str(day(2)), "end": str(day(2))}
    for path in (f"/mesh/dags/page/{what}" for what in ("models", "model", "preview")):
        anonymous = httpx.get(airflow.url + path, params=query, trust_env=False)
        answers = (airflow.get(path, **query), outsider.get(path, **query), anonymous)
        assert [answer.status_code for answer in answers] == [200, 403, 401]
    assert outsider.get("/mesh/projects").json() == []
    assert httpx.get(f"{airflow.url}/mesh/projects", trust_env=False).status_code == 401
    [stored] = airflow.api("GET", "variables", variable_key_pattern="mesh-page-%-page-definitions")["variables"]
    assert stored["value"] == '{"secret": "***"}'
