import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from streameval.export.page.document import standalone
from tests.conftest import require
from tests.export.page.site import Site
from tests.fake_kafka import NOW

expect.set_options(timeout=45_000)


# Not for the session: while playwright is open, no other test can start an event loop.
@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "Chromium (Debian: apt-get install chromium)")
    with sync_playwright() as playwright:
        without_a_gpu = ["--disable-gpu", "--disable-software-rasterizer"]
        yield playwright.chromium.launch(executable_path=path, args=without_a_gpu)


@pytest.fixture(scope="package")
def browser_window(browser):
    """A new tab is far quicker than a new window. One empty tab keeps it open."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.new_page()
    return context


@pytest.fixture
def complaints():
    """What the browser's console said. A test that expects something there takes it out."""
    return []


@pytest.fixture
def page(browser_window, complaints):
    page = browser_window.new_page()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    yield page
    page.close()
    assert complaints == []


@pytest.fixture
def serve(page):
    """Serves a rig's status, and opens the live page."""
    sites = []

    def start(rig, fragment="", now=NOW):
        sites.append(Site(rig, now))
        page.goto(sites[-1].url + fragment)
        return sites[-1]

    yield start
    page.goto("about:blank")
    for site in sites:
        site.close()


@pytest.fixture
def show(page, tmp_path):
    """Saves a rig's counts, or a snapshot, as a file, and opens that."""

    def start(source, fragment="", now=NOW, sources=("events.csv",), rejects=()):
        snapshot = source.snapshot(now) if hasattr(source, "engine") else source
        file = tmp_path / "report.html"
        file.write_bytes(standalone(snapshot, sources, rejects))
        page.goto(file.as_uri() + fragment)
        return file

    return start


@pytest.fixture
def preview(browser, tmp_path):
    """Opens a report with scripts turned off."""
    context = browser.new_context(java_script_enabled=False)

    def start(rig):
        file = tmp_path / "preview.html"
        file.write_bytes(standalone(rig.status().snapshot, ["events.csv"], []))
        page = context.new_page()
        page.goto(file.as_uri())
        return page

    yield start
    context.close()


@pytest.fixture(params=["show", "serve"])
def look(request, show, serve):
    """As a report, and live."""
    return {"show": show, "serve": serve}[request.param]
