"""The page of `probe --format html`, in a real browser, for the small OpTest of `examples/` with planted faults."""

import shlex
import shutil
import subprocess

import pytest
from browsing import PHONE, browser, choose, listed, names, needs_browser, visit  # noqa: F401
from conftest import ROOT
from paddle_python import PADDLE_PYTHON, needs_paddle

pytestmark = needs_browser

HOSTILE = "<img src=x onerror=alert(1)>"
TEST = """import numpy as np
from op_test import OpTest

class Product(OpTest):
    def setUp(self):
        self.op_type = {op!r}
        self.inputs = {{"X": np.arange(3.0), "Y": np.arange(3.0) + 2}}
    def forward(self, inputs):
        return inputs["X"] * inputs["Y"]
    def backward(self, wanted):
        if "Y" not in wanted:
            {fault}
        return {{"X": self.inputs["Y"], "Y": self.inputs["X"]}}
    def test_grad(self):
        self.check_grad(["X", "Y"], "Out")
"""
FAULT = 'raise ValueError("</pre><b>null</b>")'
NEW, KNOWN = "#new .fault", "#an_old_one--exclude--ValueError"


@pytest.fixture
def html(project):
    shutil.copy(ROOT / "examples/op_test.py", ".")
    project.write(
        {"test_a.py": TEST.format(op="an_old_one", fault=FAULT), "test_b.py": TEST.format(op="clean", fault=FAULT)}
    )
    project.write({"known.json": project.run("probe", ".", "--format", "json").out.encode()})
    project.write({"test_b.py": TEST.format(op="clean", fault="pass")})
    project.write({"test_c.py": TEST.format(op=HOSTILE, fault="import os; os.abort()")})
    ran = project.run("probe", ".", "--known", "known.json", "--format", "html")
    assert ran.status == 1, ran.err
    return ran.out


@pytest.fixture
def page(html, visit):  # noqa: F811
    return visit(html, permissions=["clipboard-read", "clipboard-write"])


def test_new_faults_come_before_known_ones_and_names_stay_text(page):
    assert names(page) == [HOSTILE, "an_old_one", "clean"]
    assert listed(page) == {"new": [HOSTILE], "known": ["an_old_one"], "fixed": ["clean"]}
    assert "</pre><b>null</b>" in page.locator(KNOWN).text_content()
    assert page.locator("img, .fault b").count() == 0


def test_the_top_counts_what_is_fixed_and_says_what_is_new(page):
    top = page.locator("header").inner_text()
    assert "1 new fault, 1 known. 1 known fault is fixed." in top and "A fault is new if it is not in known.json" in top


def test_a_cell_leads_to_its_fault_and_so_does_the_address(page, html, visit):  # noqa: F811
    choose(page, "level", "known fault")
    assert names(page) == ["an_old_one"]
    page.locator(".grid td").get_by_title("known fault").click()
    page.locator("dialog a").click()
    for shown in (page, visit(html, "#" + page.url.partition("#")[2]), visit(html, KNOWN, **PHONE)):
        assert not shown.locator("dialog").is_visible()
        assert "--op an_old_one" in shown.locator(KNOWN).inner_text()
        assert shown.evaluate("document.documentElement.scrollWidth <= screen.width")
    page.go_back()
    assert page.locator("dialog").is_visible()


@pytest.mark.parametrize(
    ("key", "value", "ops"),
    [("verdict", "crash", [HOSTILE]), ("verdict", "error", ["an_old_one"]), ("cause", "ValueError", ["an_old_one"])],
)
def test_the_cards_and_the_table_agree_on_a_verdict_or_a_cause(page, key, value, ops):
    choose(page, key, value)
    assert names(page) == [name for items in listed(page).values() for name in items] == ops


def test_the_command_that_is_copied_repeats_the_fault(page, project):
    page.locator(NEW).get_by_label("Copy the command").click()
    page.get_by_text("Copied").wait_for()
    _, *args = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert (HOSTILE in args, project.run(*args).status) == (True, 1)


@needs_paddle
def test_the_script_on_the_page_shows_the_fault(project, visit):  # noqa: F811
    ran = project.run("probe", "--api", "paddle.cross", "--python", PADDLE_PYTHON, "--format", "html")
    page = visit(ran.out)
    assert page.locator(".grid thead .column").all_inner_texts()[:2] == ["first", "frozen"]
    script = page.locator(f"{NEW} pre").nth(1).text_content()
    assert subprocess.run([PADDLE_PYTHON, "-c", script], capture_output=True, check=False).returncode < 0
    assert "ends with: Segmentation fault" in page.locator(NEW).inner_text()


FRAGILE = '''
import os
import paddle

def fragile(x):
    """
    >>> fragile(paddle.to_tensor([0.0, 2.0]))
    """
    return os.abort() if x.ndim == 0 else paddle.nn.functional.relu(x)
'''


@needs_paddle
def test_a_crash_in_the_forward_and_a_kink_are_shown_as_no_failures(project, visit):  # noqa: F811
    arguments = ["probe", "--api", "ops", "--vary", "--kind", "zero-dim", "--python", PADDLE_PYTHON]
    ran = project.write({"ops.py": FRAGILE}).run(*arguments, "--format", "html")
    page = visit(ran.out, "#ops.fragile--in-first")
    assert (
        ran.status == 0 and page.locator("#ops\\.fragile--in-zero-dim").get_attribute("data-level") == "forward crash"
    )
    said = page.locator("dialog li").inner_text()
    assert "We cannot tell at x[0], since the slope differs on the two sides" in said and said.endswith(
        "This is no failure."
    )
    heading, row = project.run(*arguments).out.splitlines()[:2]
    assert (heading.split()[-1], row.split()[-1]) == ("forward", "crash")
