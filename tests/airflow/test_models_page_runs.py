"""The Models page's buttons in Chromium, against a real Airflow. Each test leaves the project with nothing held."""

import pytest
from playwright.sync_api import expect

from tests.airflow.browser import visitors_of
from tests.airflow.site import SALES_MODEL, SALES_SOURCE, day, on_real_airflow

pytestmark = on_real_airflow

MODELS = {
    "models/sales.sql": SALES_MODEL,
    "models/daily.sql": """
        MODEL (name shop.daily, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
        SELECT day, SUM(amount)::INT AS total FROM shop.sales WHERE day BETWEEN @start_date AND @end_date GROUP BY day
    """,
    "models/visits.sql": "MODEL (name shop.visits, kind FULL); SELECT 1 AS id",
    "models/guests.sql": "MODEL (name shop.guests, kind VIEW); SELECT id FROM shop.visits",
}
DAGS = """
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG

    from airflow_provider_mesh import MeshDag, model_asset

    dag = MeshDag(dag_id="page", project="page")

    with DAG("page_reader", schedule=[model_asset("page", "shop.sales")], is_paused_upon_creation=False):
        EmptyOperator(task_id="read")
"""
SALES, DAILY, VISITS, GUESTS = (f"mesh://page/prod/shop.{name}" for name in ("sales", "daily", "visits", "guests"))


@pytest.fixture(scope="module")
def site(airflow, new_shared_site):
    site = new_shared_site("page")
    site.write(MODELS)
    site.sql(SALES_SOURCE)
    site.deploy(source=DAGS)
    assert airflow.wait_for_run(site.first_run()).state == "success"
    return site


@pytest.fixture(scope="module")
def page(airflow, site):
    with visitors_of(airflow) as visitors:
        yield visitors.models_page("admin", "page")


def finish(page, verb):
    run = page.confirm(verb, "page")
    return run, page.airflow.wait_for_run(run).state


def event(first_day, last_day, rows):
    return {"start": f"{day(first_day)}T00:00:00+00:00", "end": f"{day(last_day - 1)}T00:00:00+00:00", "rows": rows}


def totals(site, first_day, last_day):
    days = f"day BETWEEN '{day(first_day)}' AND '{day(last_day)}'"
    return [total for (total,) in site.sql(f"SELECT total FROM shop.daily WHERE {days} ORDER BY day")]


def test_a_held_batch_makes_a_backfill_wait_until_accept_lets_that_one_batch_through(airflow, site, page):
    def wait_for_readers(count):
        airflow.wait_until(lambda: len(airflow.runs("page_reader")) == count, f"run {count} of the reader")

    first = airflow.runs("page")[0]
    assert airflow.asset_events(first)[SALES] == event(8, 1, rows=8)
    assert "INSERT INTO" in airflow.api("GET", f"{first.path}/taskInstances/shop.sales")["rendered_fields"]["sql"]
    wait_for_readers(1)

    # Run now meets a bad row. Only the models that it does not touch have an event.
    site.sql(f"INSERT INTO raw.sales VALUES ('{day(1)}', -5)")
    page.header.get_by_role("button", name="Run now").click()
    bad, state = finish(page, "Run")
    assert (state, set(airflow.asset_events(bad))) == ("failed", {VISITS, GUESTS})
    expect(page.tab.locator(".node.blocked")).to_have_attribute("data-model", "shop.daily")
    expect(page.header).to_contain_text("Latest run: failed")
    expect(page.notices).to_be_empty()
    assert len(airflow.runs("page_reader")) == 1

    page.open("shop.daily")
    page.ask_for_backfill(day(8), day(7))
    waiting = page.dialog.locator(".notice.blocked")
    intervals = ["shop.sales", str(day(1)), "shop.daily", f"{day(8)} to {day(7)}, {day(1)}"]
    expect(waiting.locator("td")).to_have_text(intervals)
    expect(waiting).to_contain_text("shop.sales is held")
    expect(waiting).to_contain_text("the run fails and 2 models will wait")
    expect(page.dialog).not_to_contain_text("This computes")
    waited, state = finish(page, "Recompute")
    assert (state, airflow.asset_events(waited)) == ("failed", {})

    # While the DAG is paused, the run that accepts stays queued.
    airflow.pause("page")
    page.open("shop.sales")
    page.button("Accept").click()
    expect(page.dialog.locator(".finding")).to_have_text(f"accepted_range found 1 bad row {day(1)}")
    accepted = page.confirm("Publish", "page")
    expect(page.button("Accepting…")).to_be_disabled()
    airflow.unpause("page")
    assert airflow.wait_for_run(accepted).state == "success"
    assert airflow.asset_events(accepted) == {SALES: event(1, 1, 2), DAILY: event(8, 1, 3)}
    audits = page.section("Audits")
    expect(audits.locator(".row small")).to_have_text("accepted")
    expect(page.button("Accept")).to_have_count(0)
    wait_for_readers(2)

    site.sql(f"INSERT INTO raw.sales VALUES ('{day(2)}', -1), ('{day(2)}', -2)")
    assert site.trigger(select="shop.sales", start=str(day(2)), end=str(day(2)))[1].state == "failed"
    expect(page.panel.locator(".notice.held .finding")).to_have_text(f"accepted_range found 2 bad rows {day(2)}")
    expect(audits.locator(".row small")).to_have_text("2 bad rows")
    expect(audits.locator(".acceptance")).to_contain_text("admin accepted 1 bad row on")
    assert audits.locator(".acceptance").inner_text().endswith(f"\n{day(1)}")
    expect(page.button("Accept")).to_be_enabled()

    site.sql("DELETE FROM raw.sales WHERE amount < 0")
    page.button("Run now").click()
    expect(page.dialog).to_contain_text("It also tries again what is held of shop.sales.")
    assert finish(page, "Run")[1] == "success"
    expect(audits.locator(".row small")).to_have_text("passed")


def test_a_backfill_lists_what_it_computes_and_the_files_that_it_applies(airflow, site, page):
    site.sql("UPDATE raw.sales SET amount = 11")
    page.open("shop.sales")
    page.panel.locator(".cell").nth(2).drag_to(page.panel.locator(".cell").nth(4))
    backfill, deploy = page.button(f"Backfill {day(6)} to {day(4)}"), page.dialog.locator(".deploy td")
    backfill.click()
    window = f"{day(6)} to {day(4)}"
    expect(page.dialog.locator("td")).to_have_text(["shop.sales", window, "shop.daily", window])
    page.dialog.get_by_role("button", name="Cancel").click()

    site.write({"models/visits.sql": "MODEL (name shop.visits, kind FULL); SELECT 2 AS id"})
    airflow.reparse("page")
    backfill.click()
    expect(deploy).to_have_text(["shop.visits", "is edited", "shop.guests", "reads an edited model"])
    run, state = finish(page, "Recompute")
    assert (state, set(airflow.asset_events(run))) == ("success", {SALES, DAILY, VISITS, GUESTS})
    assert totals(site, 7, 3) == [10, 11, 11, 11, 10]
    assert site.sql("SELECT id FROM shop.guests") == [(2,)]
    expect(page.fact("It wrote")).to_have_text(f"3 rows {window}")
    backfill.click()
    expect(page.dialog).to_contain_text("This computes 2 models")
    expect(deploy).to_have_count(0)
    page.dialog.get_by_role("button", name="Cancel").click()


def test_a_run_that_is_marked_as_failed_is_said_to_have_left_older_results(airflow, page):
    page.open("shop.visits")
    expect(page.badge).to_have_text("Passed")
    airflow.pause("page")
    airflow.api("PATCH", airflow.trigger("page").path, {"state": "failed"})
    airflow.unpause("page")
    expect(page.notices).to_contain_text("The last run did not finish: it was marked as failed")
    expect(page.notices).to_contain_text("The results below are from before it.")
    expect(page.badge).to_have_text("Passed earlier")

    page.button("Run now").click()
    run, state = finish(page, "Run")
    assert (state, set(airflow.asset_events(run))) == ("success", {VISITS, GUESTS})
    expect(page.badge).to_have_text("Passed")
    expect(page.notices).to_be_empty()

    # This one had finished, so its results stand.
    airflow.api("PATCH", run.path, {"state": "failed"})
    expect(page.notices).to_contain_text("The last run was marked as failed, or failed outside these models.")
    expect(page.badge).to_have_text("Passed")


def test_a_model_whose_file_is_deleted_says_so(airflow, site, page):
    (site.root / "models/guests.sql").unlink()
    airflow.reparse("page")
    page.open("shop.guests")
    expect(page.badge).to_have_text("File deleted")
    expect(page.panel.locator(".notice")).to_contain_text("until mesh plan removes it")
    expect(page.tab.locator(".node.passed")).to_have_count(3)
