"""The page of `audit --format html`. Most of these tests drive it in a real browser."""

import re

import pytest
from browsing import browser, names, needs_browser, visit  # noqa: F401
from paddle_tree import BACKWARD, ON_NPU, OPS, backward, check, forward, registration, suite_of

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}`&amp;"
BY_RISK = ["exp X", "mul Y", "mul X", "abs X"]
CONTRAST = """element => {
    const luminance = colour => {
        const channels = colour.match(/[\\d.]+/g).slice(0, 3).map(value => value / 255);
        const [r, g, b] = channels.map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    let behind = element;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    const ratio = luminance(getComputedStyle(element).color) / luminance(getComputedStyle(behind).backgroundColor);
    return Math.max(ratio, 1 / ratio);
}"""


@pytest.fixture
def tree(project):
    project.git("init", "-q")
    return project.write(
        {
            OPS: forward("sgd", "x", has_backward=False) + forward("mul", "x", "y"),
            BACKWARD: backward("mul", "x", "y"),
            "backends/npu/kernels/a.cc": registration("cos_grad", "npu"),
            "backends/npu/tools/disable_ut_npu": "test_exp\n",
            "backends/npu/tests/test_exp.py": suite_of("exp", "X", check("X", place=ON_NPU)),
            "backends/npu/tests/test_abs.py": suite_of(
                "abs", "X", check("X", place=ON_NPU, more=", max_relative_error=1"), dtype="float32"
            ),
            "backends/mlu/tests/test_abs.py": suite_of("abs", "X", check("X", place=ON_NPU)),
            "backends/mlu/tests/test_mul.py": suite_of(
                "mul", "XY", check("X", place=ON_NPU, more=', {"Y"}'), dtype="float32"
            ),
            "backends/mlu/tests/test_sgd.py": suite_of("sgd", "X"),
        }
    )


def html(project):
    ran = project.run("audit", ".", "--format", "html")
    assert ran.status == 0, ran.err
    return ran.out


def test_it_is_one_page_that_names_nothing_to_load(tree):
    page = html(tree)
    assert page.isascii() and "default-src &#39;none&#39;" in page
    assert re.findall(r"""(?:src|href)="[^#]|url\(|@import""", page) == []
    assert re.findall(r"<h2 id=\"(\w+)\"", page)[:3] == ["first", "matrix", "whitelist"]


def test_it_says_at_the_top_that_definitions_are_missing(project):
    page = html(project.write({"test_a.py": suite_of("abs", "X")}))
    assert 0 < page.index("No op definitions were found") < page.index('id="first"')


def test_a_tree_without_tests_has_a_page_too(project):
    assert "No op test was found" in html(project)


@needs_browser
class TestInABrowser:
    @pytest.fixture
    def page(self, tree, visit):  # noqa: F811
        return visit(html(tree))

    def test_it_opens_with_what_to_do_first(self, page):
        assert [" ".join(text.split()) for text in page.locator(".task summary").all_text_contents()] == [
            "1Ops whose gradient tests do not run exp",
            "1Whitelist entries that hide a gradient mul",
            "2Ops with an input that nothing checks exp and mul",
            "1Gradient kernels that nothing checks cos_grad",
        ]
        page.locator(".task summary").first.click()
        assert "is on the disable list" in page.locator(".task").first.inner_text()

    def test_ops_with_nothing_to_differentiate_are_hidden_until_asked_for(self, page):
        assert (names(page), page.locator("output").inner_text()) == (BY_RISK, "4 rows, and 1 hidden")
        page.get_by_label("Include ops with nothing to differentiate").check()
        assert names(page) == [*BY_RISK, "sgd X"]

    def test_search(self, page):
        page.get_by_label("Search").fill("MUL y")
        assert names(page) == ["mul Y"]
        assert page.locator(".grid thead .column:visible").all_inner_texts() == ["mlu"]
        page.get_by_label("Search").fill("nothing")
        assert page.get_by_text("Nothing matches.").is_visible()

    def test_a_filter_applies_within_the_chosen_backend(self, page):
        page.locator("[name=level]").select_option(label="! loose")
        assert names(page) == ["abs X"]
        page.locator("[name=column]").select_option(label="mlu")
        assert names(page) == []
        page.locator("[name=level]").select_option(label="everything")
        assert names(page) == ["mul Y", "mul X", "abs X"]

    def test_sorting(self, page):
        page.get_by_role("button", name="Op", exact=True).click()
        assert names(page) == ["abs X", "exp X", "mul Y", "mul X"]
        for expected in (["exp X", "abs X"], ["abs X", "exp X"]):
            page.locator(".grid thead").get_by_role("button", name=re.compile("^npu")).click()
            assert names(page)[:2] == expected

    def test_a_cell_opens_to_show_its_calls(self, page):
        page.locator(".grid tbody tr", has_text="abs").get_by_title("loose").click()
        assert page.locator("dialog h2").inner_text() == "abs · X · npu"
        assert page.locator("dialog li").all_inner_texts() == [
            "Checked in float32 at a tolerance of 1, on a custom device: backends/npu/tests/test_abs.py:10"
        ]

    def test_the_keyboard_alone_gets_to_a_cell_and_back(self, page):
        page.get_by_label("Search").focus()
        page.keyboard.type("abs")
        for _ in range(12):
            if not page.locator("td button:focus").count():
                page.keyboard.press("Tab")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        assert page.locator("dialog h2").inner_text() == "abs · X · npu"
        page.keyboard.press("Escape")
        page.get_by_label("Search").fill("")
        page.locator("td button[tabindex='0']").focus()
        page.keyboard.press("ArrowDown")
        assert page.locator("tr:focus-within th").all_inner_texts() == ["mul", "Y"]

    @pytest.mark.parametrize("scheme", ["light", "dark"])
    def test_each_level_is_legible_and_has_a_symbol_of_its_own(self, tree, visit, scheme):  # noqa: F811
        page = visit(html(tree), color_scheme=scheme)
        marks = page.locator(".legend .mark").all()
        assert len({mark.inner_text() for mark in marks}) == len(marks) == 6
        assert min(mark.evaluate(CONTRAST) for mark in marks) >= 4.5
        is_dark = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128")
        assert is_dark == (scheme == "dark")

    def test_many_backends_fit_a_laptops_width(self, project, visit):  # noqa: F811
        project.write(
            {f"backends/vendor_number_{n}/tests/test_a.py": suite_of("abs", "X", check("X")) for n in range(18)}
        )
        page = visit(html(project))
        assert page.locator(".scroller").evaluate("element => element.scrollWidth <= element.clientWidth")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280

    def test_a_hostile_name_stays_text(self, project, visit):  # noqa: F811
        project.write({"<b>/test_a.py": suite_of(HOSTILE, ["<i>\\u202e"], check("<i>\u202e"))})
        page = visit(html(project))
        page.get_by_label("Search").fill("<img")
        assert names(page) == [f"{HOSTILE} <i>\\u202e"]
        page.locator("td button").click()
        assert page.locator("dialog h2").inner_text() == f"{HOSTILE} · <i>\\u202e · <b>"
        assert page.locator("img, b, i").count() == 0
