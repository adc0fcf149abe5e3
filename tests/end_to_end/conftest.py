"""A browser on a local stack's console. A fault in a page, or a request to elsewhere, fails the test."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.support import shared_lab

PATIENCE = 30_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright's event loop would be in the way of other modules' tests."""
    with sync_playwright() as playwright:
        # Without one on the PATH, this is the one from `playwright install chromium`.
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The module's `Lab`. A module that wants another kind of stack defines its own."""
    with shared_lab(tmp_path_factory) as lab:
        yield lab


@pytest.fixture
def problems():
    """A test that causes one on purpose checks it, and clears this."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, site, problems):
    """`page.goto("/#/dags/x")` opens that on the site."""
    origin = site.stack.endpoint
    context = browser.new_context(base_url=origin, viewport={"width": 1360, "height": 860})
    context.set_default_timeout(PATIENCE)
    opened = context.new_page()

    def on_console(message):
        # Chromium logs breaches of the content security policy too. Replies are judged below.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    def on_request(request):
        if not request.url.startswith((f"{origin}/", f"blob:{origin}/")):
            problems.append(f"A request to {request.url}")

    def on_response(response):
        if response.status >= (500 if urlsplit(response.url).path.startswith("/api/") else 400):
            problems.append(f"{response.status} from {response.url}")

    opened.on("console", on_console)
    opened.on("pageerror", lambda error: problems.append(str(error)))
    opened.on("request", on_request)
    opened.on("response", on_response)
    # Leaving a page fails its requests too, so these only go in the report of a test that fails.
    opened.on("requestfailed", lambda request: print(request.failure, request.url))
    yield opened
    context.close()


@pytest.fixture
def viewer_page(page):
    """As for someone whom IAM refuses the check of rights."""
    page.route("**/me/operator", lambda route: route.fulfill(status=403, json={"message": "Forbidden"}))
    return page
