"""For the tests that need a real browser."""

import importlib.util
import os
import shutil

import pytest

_IS_AT_HAND = importlib.util.find_spec("playwright") and shutil.which("chromium")
CHROMIUM = os.environ.get("CHROMIUM") or _IS_AT_HAND

LAPTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}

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
    """Opens a page from a file. The test fails if the page logs an error or asks for anything else."""
    contexts = []
    complaints = []

    def open_page(html, address="", **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="ascii")
        contexts.append(browser.new_context(**LAPTOP | options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on(
            "request", lambda request: request.url.partition("#")[0] == path.as_uri() or complaints.append(request.url)
        )
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def names(page):
    """The names of the grid's visible rows, in order."""
    rows = page.locator(".grid tbody tr:visible").all()
    return [" ".join(row.locator("th").all_text_contents()) for row in rows]


def choose(page, key, *values):
    """Tick or untick some values of a filter."""
    picker = page.locator(f".picker[data-key={key}]")
    picker.locator("summary").click()
    for value in values:
        picker.get_by_label(value, exact=True).click()
    picker.locator("summary").click()


def listed(page):
    """The names of the items that pass the filters, in each list or group of cards, with its count checked."""
    found = {}
    for section in page.locator(".counted").all():
        items = [item.get_attribute("data-name") for item in section.locator("[data-name]:not([hidden])").all()]
        assert section.locator(".count").inner_text().split()[0] == str(len(items))
        found[section.get_attribute("id")] = items
    return found


def is_uncovered(element):
    """Whether the middle of an element is on the screen, with nothing over it."""
    return element.evaluate("""element => {
        const box = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
    }""")
