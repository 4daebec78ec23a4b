import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.airflow.site import Site
from tests.airflow.stack import Stack
from tests.servers import Mailbox, Webhook


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("airflow"), {"MAIL_PASSWORD": "pa$$w#rd: 1"}) as stack:
        yield stack


@pytest.fixture
def new_site(airflow):
    """Makes a project and its DAG, with a mail server and a webhook of its own."""
    with ExitStack() as stack:

        def make(dag_id, tls="none", login=None):
            site = Site(airflow, dag_id, stack.enter_context(Mailbox(tls, login)), stack.enter_context(Webhook()))
            stack.callback(site.retire)
            return site

        yield make


@pytest.fixture
def log_in(airflow):
    """Opens Airflow in Chromium as a user. No page may throw, or ask another server for anything."""
    errors, addresses = [], []
    with sync_playwright() as playwright:
        as_root = os.geteuid() == 0
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=not as_root)

        def open_page(user, theme="light"):
            page = browser.new_page(viewport={"width": 1500, "height": 950}, color_scheme=theme)
            page.set_default_timeout(90_000)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: addresses.append(request.url))
            page.goto(f"{airflow.url}/auth/login")
            page.locator("[name=username]").fill(user)
            page.locator("[name=password]").fill(airflow.password)
            page.locator("[type=submit]").click()
            page.wait_for_url(lambda address: "/auth/" not in address)
            return page

        yield open_page
    assert not errors
    assert not [one for one in addresses if one.startswith("http") and not one.startswith(airflow.url)]
