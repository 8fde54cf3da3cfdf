"""The page of `probe --format html`, in a real browser, for the small OpTest of `examples/` with planted faults."""

import shlex
import shutil
import subprocess

import pytest
from browsing import browser, names, needs_browser, visit  # noqa: F401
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


@pytest.fixture
def page(project, visit):  # noqa: F811
    shutil.copy(ROOT / "examples/op_test.py", ".")
    project.write(
        {"test_a.py": TEST.format(op="an_old_one", fault=FAULT), "test_b.py": TEST.format(op="clean", fault="pass")}
    )
    project.write({"known.json": project.run("probe", ".", "--format", "json").out.encode()})
    project.write({"test_c.py": TEST.format(op=HOSTILE, fault=FAULT)})
    ran = project.run("probe", ".", "--known", "known.json", "--format", "html")
    assert ran.status == 1, ran.err
    return visit(ran.out, permissions=["clipboard-read", "clipboard-write"])


def test_new_faults_come_before_known_ones_and_names_stay_text(page):
    assert names(page) == [HOSTILE, "an_old_one", "clean"]
    assert page.locator("main h2").all_inner_texts()[:3] == ["Ops, by trial and variant", "New faults", "Known faults"]
    assert "</pre><b>null</b>" in page.locator("#fault-1").inner_text()
    assert page.locator("img, b").count() == 0


def test_a_cell_leads_to_its_fault(page):
    page.locator("[name=level]").select_option(label="! known fault")
    assert names(page) == ["an_old_one"]
    page.locator(".grid td").get_by_title("known fault").click()
    page.locator("dialog a").click()
    assert not page.locator("dialog").is_visible()
    assert "--op an_old_one" in page.locator("#fault-2").inner_text()


def test_the_command_that_is_copied_repeats_the_fault(page, project):
    page.locator("#fault-1").get_by_label("Copy the command").click()
    page.get_by_text("Copied").wait_for()
    _, *args = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert (HOSTILE in args, project.run(*args).status) == (True, 1)


@needs_paddle
def test_the_script_on_the_page_shows_the_fault(project, visit):  # noqa: F811
    ran = project.run("probe", "--api", "paddle.cross", "--python", PADDLE_PYTHON, "--format", "html")
    page = visit(ran.out)
    assert page.locator(".grid thead .column").all_inner_texts()[:2] == ["first", "frozen"]
    script = page.locator("#fault-1 pre").nth(1).text_content()
    assert subprocess.run([PADDLE_PYTHON, "-c", script], capture_output=True, check=False).returncode < 0
