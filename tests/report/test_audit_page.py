"""The page of `audit --format html`. Most of these tests drive it in a real browser."""

import re

import pytest
from browsing import PHONE, browser, choose, is_uncovered, listed, names, needs_browser, visit  # noqa: F401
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


def test_it_names_its_commit_and_links_only_to_files_that_are_as_committed(tree):
    assert "No commit is known" in html(tree)
    tree.git("remote", "add", "origin", "https://me:secret@github.com/some/fork.git")
    commit = tree.commit()
    page = html(tree)
    assert f"<code>some/fork</code> at commit <code>{commit[:10]}</code>" in page and "secret" not in page
    assert f'href="https://github.com/some/fork/blob/{commit}/backends/npu/tests/test_abs.py#L10"' in page
    page = html(tree.write({"backends/mlu/tests/test_sgd.py": suite_of("sgd", "XY")}))
    assert "with changes that are not committed" in page and "github.com" not in page


def test_every_cell_and_every_item_names_a_place(tree):
    page = html(tree.write({"backends/npu/tests/test_tan.py": suite_of("tan", "X")}))
    parts = re.findall(r"<template>(.*?)</template>", page) + re.findall(r"<tr data-name.*?</tr>", page)
    assert len(parts) > 12 and [part for part in parts if not re.search(r"\w:\d+", part)] == []


OR_NONE = "at tests/test_mul.py:10; or else pass None and remove the entry"


@pytest.mark.parametrize(
    ("given", "step"),
    [
        ('{"Z"}', f"put names of inputs in place of `Z` {OR_NONE}"),
        ('set("Bias")', f'put names of inputs in place of `set("Bias")` {OR_NONE}'),
        ("set()", "pass None for the empty set at tests/test_mul.py:10 and remove the entry"),
        ('{"Y"}', "add a test that checks `Y` in tests/"),
    ],
)
def test_a_next_step_says_what_and_where(project, given, step):
    project.write({"tests/test_mul.py": suite_of("mul", "XY", check("X", more=f", {given}"))})
    entries = project.run("audit", ".", "--op", "mul", "--format", "json").json["whitelist_entries"]
    assert [entry["next_step"] for entry in entries] == [step]


@needs_browser
class TestInABrowser:
    @pytest.fixture
    def page(self, tree, visit):  # noqa: F811
        return visit(html(tree))

    def test_it_opens_with_what_to_do_first(self, page):
        assert list(listed(page).items())[:4] == [
            ("not-run", ["exp"]),
            ("hiding", ["mul"]),
            ("unchecked", ["exp", "mul"]),
            ("kernels", ["cos_grad"]),
        ]
        page.locator("#not-run summary").click()
        assert "is on the disable list" in page.locator("#not-run").inner_text()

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
        choose(page, "level", "loose", "does not run")
        assert names(page) == ["exp X", "abs X"]
        choose(page, "in", "mlu")
        assert names(page) == []
        choose(page, "level", "loose", "does not run")
        assert names(page) == ["mul Y", "mul X", "abs X"]

    def test_a_filter_narrows_every_section(self, page):
        everything = listed(page)
        assert all(everything.values()) and len(everything) > 6
        choose(page, "in", "npu")
        of_npu = listed(page)
        choose(page, "in", "npu", "mlu")
        of_mlu = listed(page)
        assert {name for items in of_npu.values() for name in items} == {"exp", "abs", "cos_grad"}
        assert {name for items in of_mlu.values() for name in items} == {"mul"}
        assert {key: sorted(of_npu[key] + of_mlu[key]) for key in everything} == {
            key: sorted(set(items) - {"kron"})
            for key, items in everything.items()  # an unused entry has no backend
        }
        page.get_by_role("button", name="Clear").click()
        page.get_by_label("Search").fill("cos")
        assert {key: items for key, items in listed(page).items() if items} == {"kernels": ["cos_grad"]}

    @pytest.mark.parametrize("backends", [[], ["npu"], ["mlu"], ["mlu", "npu"]])
    def test_the_cards_agree_with_the_table(self, tree, visit, backends):  # noqa: F811
        tree.write({"backends/mlu/tests/test_exp.py": suite_of("exp", "X", check("X", place=ON_NPU))})
        page = visit(html(tree), "#" + "&".join(f"in={backend}" for backend in backends))
        rows = page.locator(".grid tbody tr:visible").all()
        overall = [(row.locator("b").inner_text(), row.locator(".overall").get_attribute("data-level")) for row in rows]
        not_run = [
            row.locator("b").inner_text() for row in rows if row.locator("button:visible", has_text="✗✗").count()
        ]
        cards = listed(page)
        assert cards["unchecked"] == [op for op, level in overall if level in ("does not run", "unchecked")]
        assert cards["not-run"] == not_run
        assert dict(overall)["exp"] == ("does not run" if backends == ["npu"] else "tight")

    def test_the_view_survives_a_reload_and_a_link_and_back_undoes_it(self, tree, visit, page):  # noqa: F811
        def view(page):
            chosen = page.locator(".picker b").all_inner_texts()
            return page.get_by_label("Search").input_value(), chosen, names(page), page.locator("dialog").is_visible()

        views = [view(page)]
        for step in (
            lambda: page.get_by_label("Search").press_sequentially("mul"),
            lambda: choose(page, "in", "mlu"),
            lambda: page.get_by_role("button", name="Op and input").click(),
            lambda: page.locator("#mul--Y--in-mlu button").click(),
        ):
            step()
            views.append(view(page))
        assert views[-1] == ("mul", ["any", "mlu"], ["mul X", "mul Y"], True)
        page.reload()
        assert view(page) == view(visit(html(tree), "#" + page.url.partition("#")[2])) == views.pop()
        while views:
            page.go_back()
            assert view(page) == views.pop()

    def test_closing_a_cell_takes_it_out_of_the_address(self, tree, visit):  # noqa: F811
        page = visit(html(tree), "#abs--X--in-npu")
        assert page.locator("dialog h2").inner_text() == "abs · X · npu"
        page.get_by_role("button", name="Close").click()
        page.wait_for_url(re.compile("#$"))
        assert page.locator("#abs--X--in-npu button:focus").count() == 1

    def test_an_address_with_unknown_names_says_so(self, tree, visit):  # noqa: F811
        assert names(visit(html(tree), "#sort=-in:nowhere&other=%")) == BY_RISK[::-1]
        page = visit(html(tree), "#in=gcu&open=gone")
        assert page.locator(".missing").inner_text().endswith("does not have: gcu, gone.")
        assert page.locator("#kernels .count").inner_text() == "0 of 1"

    def test_a_look_at_a_cell_leaves_no_step_in_the_history(self, page):
        page.get_by_label("Search").fill("abs")
        page.locator("#abs--X--in-npu button").click()
        page.keyboard.press("Escape")
        page.wait_for_url(re.compile("#q=abs$"))
        page.go_back()
        assert names(page) == BY_RISK

    def test_a_link_to_a_section_takes_the_focus_there(self, page):
        page.get_by_role("link", name="Ops and inputs").press("Enter")
        page.keyboard.press("Tab")
        assert page.locator("#key summary:focus").count() == 1

    def test_on_a_phone_one_tap_goes_from_one_filter_to_the_next(self, tree, visit):  # noqa: F811
        page = visit(html(tree), **PHONE)
        for summary in page.locator(".picker summary").all():
            summary.tap()
        assert page.locator(".picker[open]").get_attribute("data-key") == "in"

    def test_every_mark_and_heading_is_explained_in_text(self, page):
        page.locator("#key summary").focus()
        page.keyboard.press("Enter")
        terms = page.locator("#key dt:visible").all_inner_texts()
        shown = page.locator(".legend > span, .grid thead th").all_inner_texts()
        assert {*shown, "a blank cell"} <= set(terms)

    def test_a_phone_shows_all_of_it_and_keeps_the_name_in_sight(self, tree, visit):  # noqa: F811
        folder = "backends/vendor_with_a_long_name_{}/tests/test_an_op_with_a_long_name.py"
        tree.write({folder.format(n): suite_of("abs", "X", check("X")) for n in range(9)})
        page = visit(html(tree), **PHONE)
        for summary in page.locator("main summary").all():
            summary.tap()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert min(cell.bounding_box()["width"] for cell in page.locator(".list td:visible").all()) > 300
        page.locator("#abs--X button").last.tap()
        box = page.locator("dialog").bounding_box()
        assert 0 <= box["x"] <= 390 - box["width"] and 0 <= box["y"] <= 800 - box["height"]
        page.get_by_role("button", name="Close").tap()
        assert page.locator(".scroller").evaluate("element => element.scrollLeft") > 0
        assert is_uncovered(page.locator("#abs--X b"))

    def test_the_focus_never_hides_under_the_heading_or_the_names(self, project, visit):  # noqa: F811
        files = {f"backends/b{n}/tests/test_a.py": suite_of("abs", "X", check("X")) for n in range(14)}
        project.write(files | {f"backends/b0/tests/test_{n}.py": suite_of(f"op{n}", "X") for n in range(30)})
        page = visit(html(project), **PHONE)
        page.locator("#abs--X button").last.focus()
        for key in ["ArrowLeft"] * 13 + ["ArrowUp"] * 30:
            page.keyboard.press(key)
            assert is_uncovered(page.locator("td button:focus"))

    def test_sorting(self, page):
        page.get_by_role("button", name="Op and input").click()
        assert names(page) == ["abs X", "exp X", "mul X", "mul Y"]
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
        for _ in range(30):
            if not page.locator("td button:focus").count():
                page.keyboard.press("Tab")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        assert page.locator("dialog h2").inner_text() == "abs · X · npu"
        page.keyboard.press("Escape")
        page.get_by_label("Search").fill("")
        page.locator("#exp--X button").focus()
        page.keyboard.press("ArrowDown")
        assert page.locator("tr:focus-within th").all_inner_texts() == ["mul Y"]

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
        assert page.locator("img, i, dialog b, thead b").count() == 0
