"""For the tests that need a real browser."""

import importlib.util
import os
import shutil

import pytest

_IS_AT_HAND = importlib.util.find_spec("playwright") and shutil.which("chromium")
CHROMIUM = os.environ.get("CHROMIUM") or _IS_AT_HAND

needs_browser = pytest.mark.skipif(
    not CHROMIUM, reason="needs `pip install '.[browser]'`, and Chromium on PATH or named in CHROMIUM"
)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page at a laptop's size. The test fails if the page logs an error or asks for anything else."""
    contexts = []
    complaints = []

    def open_page(html, **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="ascii")
        contexts.append(browser.new_context(viewport={"width": 1280, "height": 720}, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def names(page):
    """The names of the grid's visible rows, in order."""
    rows = page.locator(".grid tbody tr:visible").all()
    return [" ".join(row.locator("th").all_text_contents()) for row in rows]
