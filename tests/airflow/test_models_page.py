"""Looking at the Models page in Chromium, against a real Airflow. The project has a held batch, and no test ends it."""

import re
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect

from tests.airflow.browser import visitors_of
from tests.airflow.site import day, on_real_airflow

pytestmark = on_real_airflow

MARKUP = "<script>window.ran = true</script><img src=x onerror=window.ran=true>"
LONG = "marts.weekly_revenue_by_customer_segment_and_region_after_refunds_and_taxes"
QUERY = f"""\
-- Refunds come later. {MARKUP}
SELECT
  day,
  amount /* In euros */
FROM raw.orders
WHERE day BETWEEN @start_date AND @end_date -- Both ends"""
MODELS = {
    "models/raw.sql": "MODEL (name raw.orders, kind VIEW); SELECT day, amount FROM feed.orders",
    "models/orders.sql": f"""\
MODEL (
  name staging.orders,
  description '{MARKUP}',
  owner checkout,
  kind INCREMENTAL_BY_TIME_RANGE (time_column day),
  audits (accepted_range(column := amount, min_v := 0))
);
{QUERY}
""",
    "models/sales.sql": "MODEL (name staging.sales, kind VIEW); SELECT day, amount FROM staging.orders",
    "models/daily.sql": """
        MODEL (name marts.daily, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
        SELECT day, amount FROM staging.sales WHERE day BETWEEN @start_date AND @end_date
    """,
    "models/long.sql": f"MODEL (name {LONG}, kind FULL); SELECT SUM(amount)::INT AS total FROM marts.daily",
}


@pytest.fixture(scope="module")
def site(airflow, new_shared_site):
    site = new_shared_site("look")
    site.write(MODELS)
    site.sql(f"""
        CREATE SCHEMA feed;
        CREATE TABLE feed.orders AS SELECT DATE '{day(0)}' - n::INT AS day, 10 AS amount FROM range(1, 9) AS days(n);
    """)
    site.deploy()
    assert airflow.wait_for_run(site.first_run()).state == "success"
    site.sql(f"INSERT INTO feed.orders VALUES ('{day(1)}', -54321), ('{day(1)}', -6)")
    assert site.trigger()[1].state == "failed"
    return site


@pytest.fixture(scope="module")
def visitors(airflow, site):
    with visitors_of(airflow) as visitors:
        yield visitors


@pytest.fixture
def visit(visitors):
    yield visitors.models_page
    visitors.leave()


def test_back_goes_to_the_model_before_and_then_to_the_list(visit):
    page = visit("admin", "look")
    page.open("staging.orders")
    page.open("marts.daily")
    page.tab.go_back()
    expect(page.title).to_have_text("staging.orders")
    expect(page.tab).to_have_url(page.address("look", "staging.orders"))
    page.tab.go_back()
    expect(page.panel.locator("h3")).to_have_text("5 models")
    page.tab.go_forward()
    expect(page.title).to_have_text("staging.orders")

    # Airflow's own link changes the address behind the page's back.
    page.tab.get_by_role("link", name="Models").click()
    expect(page.title).to_have_count(0)
    assert "model=" not in page.tab.url


def test_after_a_lost_request_the_panel_names_the_model_of_the_address_and_recovers(visit):
    page = visit("admin", "look", "staging.orders")
    expect(page.fact("Owner")).to_have_text("checkout")
    page.tab.route(details := re.compile(r"/model\?"), lambda route: route.abort())
    page.open("marts.daily")
    expect(page.panel).to_contain_text("Airflow cannot be reached.")
    expect(page.fact("Owner")).to_have_count(0)
    assert page.tab.url == page.address("look", "marts.daily")
    page.tab.unroute(details)
    expect(page.fact("File")).to_have_text("models/daily.sql")


def test_a_link_to_an_unknown_project_or_model_says_so_and_leads_on(visit):
    page = visit("admin", MARKUP, "staging.orders")
    expect(page.tab.locator(".mesh h2")).to_have_text(f"There is no project {MARKUP} to show.")
    page.tab.get_by_role("link", name="Open look").click()
    expect(page.panel.locator("h3")).to_have_text("5 models")

    page.tab.goto(page.address("look", "staging.order"))
    expect(page.panel.locator(".notice")).to_contain_text("look has no model staging.order.")
    page.button("staging.orders").click()
    expect(page.title).to_have_text("staging.orders")


def test_a_lost_sign_in_leads_back_to_the_same_model(visit):
    page = visit("admin", "look", "marts.daily")
    expect(page.fact("File")).to_be_visible()
    page.tab.context.clear_cookies()
    expect(page.notices).to_contain_text("You are signed out.")
    page.notices.get_by_role("link", name="Sign in again").click()
    page.sign_in("admin")
    expect(page.title).to_have_text("marts.daily")


def test_the_stored_token_is_sent_where_the_cookie_is_refused_as_on_airflow_3_1_0(airflow, visit):
    def without_cookie(route):
        # Airflow's own pages, which need the cookie in this release, do not use fetch.
        if route.request.resource_type != "fetch":
            return route.continue_()
        answer = httpx.get(route.request.url, headers=route.request.headers | {"cookie": ""}, trust_env=False)
        return route.fulfill(status=answer.status_code, body=answer.content)

    page = visit("admin", "look", "marts.daily")
    page.tab.evaluate("localStorage.setItem('token', 'left by an older Airflow')")
    page.open("staging.orders")
    expect(page.fact("Owner")).to_have_text("checkout")

    [token] = [cookie["value"] for cookie in page.tab.context.cookies() if cookie["name"] == "_token"]
    page.tab.evaluate("token => localStorage.setItem('token', token)", token)
    page.tab.route(re.compile("/mesh/(projects|dags)|/api/v2/dags/"), without_cookie)
    page.tab.reload()
    expect(page.fact("Owner")).to_have_text("checkout")
    expect(page.header).to_contain_text("Latest run: failed")
    page.tab.unroute_all(behavior="wait")
    page.tab.evaluate("localStorage.removeItem('token')")


def test_a_viewer_has_buttons_that_are_off_and_is_told_why(visit):
    page = visit("viewer", "look", "staging.orders", theme="dark")
    for button in (
        page.header.get_by_role("button", name="Run now"),
        *map(page.button, ("Run now", "Accept", "Backfill")),
    ):
        expect(button).to_be_disabled()
    expect(page.tab.get_by_text("you lack the permission to trigger look")).to_be_in_viewport()
    assert page.badge.evaluate("badge => getComputedStyle(badge).color") == "rgb(255, 112, 166)"


def test_a_held_models_panel_begins_with_the_hold(visit):
    page = visit("admin", "look", "staging.orders")
    hold = page.panel.locator(".notice.held")
    expect(hold.locator(".finding")).to_have_text(f"accepted_range found 2 bad rows {day(1)}")
    expect(hold).to_be_in_viewport(ratio=1)
    assert hold.bounding_box()["y"] < page.button("Accept").bounding_box()["y"] < page.fact("Kind").bounding_box()["y"]
    hold.get_by_text("The audit's query").click()
    expect(hold.locator("pre")).to_be_visible()
    expect(hold.locator("pre")).to_contain_text("amount")
    expect(page.panel.locator(".cell.held")).to_have_attribute("title", f"{day(1)}: held")
    expect(page.panel).not_to_contain_text("54321")

    expect(page.fact("It wrote")).to_have_text(f"8 rows {day(8)} to {day(1)}")
    assert page.section("SQL").locator("pre").text_content() == QUERY
    expect(page.panel.locator(".description")).to_have_text(MARKUP)
    assert page.tab.evaluate("window.ran") is None


def test_a_blocked_model_links_to_the_log_of_what_blocks_it(airflow, visit):
    page = visit("admin", "look", "marts.daily")
    expect(page.panel.locator(".notice.blocked")).to_have_text("It waits for staging.orders.")
    expect(page.panel.get_by_role("link")).to_have_text(["Open the log of staging.orders"])
    run = quote(airflow.runs("look", run_type="manual")[-1].run_id)
    log = f"{airflow.url}/dags/look/runs/{run}/tasks/staging.orders-audits"
    expect(page.panel.get_by_role("link")).to_have_attribute("href", log)


def test_on_a_laptop_every_name_is_readable_distinct_and_inside_its_box(visit):
    page = visit("admin", "look")
    for name in ("raw.orders", "staging.orders"):
        expect(page.node(name).locator("text").first).to_have_text(name)
    expect(page.node(LONG).locator("text").nth(1)).to_have_text(re.compile("^….*and_taxes$"))
    texts = page.tab.locator(".node text").evaluate_all("""texts => texts.map((text) => ({
        pixels: parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a,
        spare: text.parentNode.querySelector("rect").getBoundingClientRect().right - text.getBoundingClientRect().right,
    }))""")
    assert min(text["pixels"] for text in texts) >= 11
    assert min(text["spare"] for text in texts) > 0
    for node in page.tab.locator(".node").all():
        expect(node).to_be_in_viewport(ratio=1)
    page.open(LONG)
    assert page.panel.evaluate("panel => panel.scrollWidth <= panel.clientWidth")


def test_the_keyboard_alone_finds_a_model_follows_its_lineage_and_opens_a_backfill(visit):
    page = visit("admin", "look")
    keys = page.tab.keyboard

    def tab_to(control):
        expect(control).to_be_visible()
        for _ in range(60):
            if control.evaluate("control => control === document.activeElement"):
                return
            keys.press("Tab")
        pytest.fail(f"Tab does not reach {control}")

    expect(page.panel.locator("button.row")).to_have_count(5)
    tab_to(page.tab.get_by_label("Search models"))
    keys.type("checkout")
    expect(page.panel.locator("button.row")).to_have_count(1)
    keys.press("Enter")
    expect(page.section("Reads").locator(".name")).to_have_text(["raw.orders"])
    expect(page.title).to_be_focused()
    for reader in ("staging.sales", "marts.daily"):
        tab_to(page.section("Read by").get_by_role("button", name=reader))
        keys.press("Enter")
        expect(page.title).to_have_text(reader)
        expect(page.title).to_be_focused()
    tab_to(page.button("Backfill"))
    keys.press("Enter")
    expect(page.dialog.get_by_label("From")).to_be_focused()
    keys.press("Escape")
    expect(page.button("Backfill")).to_be_focused()


def test_the_routes_and_the_variables_tell_outsiders_nothing(airflow, site):
    outsider = airflow.as_user("outsider")
    query = {"name": "staging.orders", "start": str(day(2)), "end": str(day(2))}
    for path in (f"/mesh/dags/look/{what}" for what in ("models", "model", "preview")):
        anonymous = httpx.get(airflow.url + path, params=query, trust_env=False)
        answers = (airflow.get(path, **query), outsider.get(path, **query), anonymous)
        assert [answer.status_code for answer in answers] == [200, 403, 401]
    assert outsider.get("/mesh/projects").json() == []
    assert httpx.get(f"{airflow.url}/mesh/projects", trust_env=False).status_code == 401
    [stored] = airflow.api("GET", "variables", variable_key_pattern="mesh-look-%-page-definitions")["variables"]
    assert stored["value"] == '{"secret": "***"}'
