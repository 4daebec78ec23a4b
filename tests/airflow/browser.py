"""Chromium, signed in to a real Airflow, and the parts of the Models page that tests use."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)


class Visitors:
    """Opens tabs as Airflow's users. Each signs in once, and keeps the browser's cache."""

    def __init__(self, airflow, browser):
        self._airflow, self._browser, self._contexts = airflow, browser, {}
        self._errors, self._addresses = [], []

    def models_page(self, user, project=None, model=None, theme="light"):
        """Opens the Models page in a window of a small laptop."""
        if is_new := user not in self._contexts:
            self._contexts[user] = self._browser.new_context(viewport={"width": 1280, "height": 800})
        tab = self._contexts[user].new_page()
        tab.emulate_media(color_scheme=theme)
        tab.set_default_timeout(90_000)
        tab.on("pageerror", lambda error: self._errors.append(f"{tab.url}: {error.stack or error}"))
        tab.on("request", lambda request: self._addresses.append(request.url))
        page = ModelsPage(self._airflow, tab)
        if is_new:
            tab.goto(f"{self._airflow.url}/api/v2/auth/login")
            page.sign_in(user)
        tab.goto(page.address(project, model))
        return page

    def leave(self):
        """Closes every tab. None may have thrown, or asked for anything outside Airflow's address."""
        for tab in [tab for context in self._contexts.values() for tab in context.pages]:
            tab.close()
        errors, addresses, self._errors, self._addresses = self._errors, self._addresses, [], []
        # FAB's sign-in page throws by itself.
        assert all(error.startswith(f"{self._airflow.url}/auth/") for error in errors), errors
        outside = [url for url in addresses if url.startswith("http") and not url.startswith(self._airflow.url)]
        assert not outside, outside


@contextmanager
def visitors_of(airflow):
    """While this lasts an event loop runs, so start any mail server first."""
    with sync_playwright() as playwright:
        as_root = os.geteuid() == 0
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=not as_root)
        visitors = Visitors(airflow, browser)
        yield visitors
        visitors.leave()


class ModelsPage:
    def __init__(self, airflow, tab):
        self.airflow, self.tab = airflow, tab
        self.header, self.notices = tab.locator(".mesh header"), tab.locator(".mesh .notices")
        self.panel, self.dialog = tab.locator(".mesh aside"), tab.locator(".mesh dialog")
        self.title, self.badge = self.panel.locator("h2"), self.panel.locator(".badge")

    def address(self, project=None, model=None):
        query = urlencode({name: value for name, value in {"project": project, "model": model}.items() if value})
        return f"{self.airflow.url}/plugin/models?{query}".rstrip("?")

    def sign_in(self, user):
        self.tab.locator("[name=username]").fill(user)
        self.tab.locator("[name=password]").fill(self.airflow.password)
        self.tab.locator("[type=submit]").click()
        self.tab.wait_for_url(lambda address: "/auth/" not in address)

    def node(self, name):
        return self.tab.locator(f'[data-model="{name}"]')

    def open(self, name):
        self.node(name).click()
        expect(self.title).to_have_text(name)

    def button(self, name):
        return self.panel.get_by_role("button", name=name)

    def section(self, title):
        return self.panel.get_by_role("region", name=title, exact=True)

    def fact(self, name):
        return self.panel.locator(f'dt:text-is("{name}") + dd')

    def ask_for_backfill(self, start, end):
        self.button("Backfill").click()
        self.dialog.get_by_label("From").fill(str(start))
        self.dialog.get_by_label("To").fill(str(end))

    def confirm(self, verb, dag_id):
        """Presses the dialog's button, and returns the run that it started."""
        self.dialog.get_by_role("button", name=verb).click()
        expect(self.dialog).to_have_count(0)
        return self.airflow.runs(dag_id, run_type="manual")[-1]
