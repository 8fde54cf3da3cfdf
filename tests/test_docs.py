"""The documentation says what the code does."""

import re

import pytest
from conftest import ROOT, op_test

from no_grad_lint.project.config import KEYS
from no_grad_lint.report.explain import rules_markdown
from no_grad_lint.rules import RULES


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_a_rules_example_breaks_it_and_its_remedy_does_not(project, rule):
    def codes(code):
        op = "lerp" if rule.code in ("NG001", "NG008") else "mul"
        return project.write({"test_a.py": op_test(code, op=op, check_all=rule.code != "NG005")}).codes(".")

    assert (codes(rule.example), codes(rule.instead)) == ([rule.code], [])


def test_explain_takes_codes_and_names(project):
    assert project.run("explain", "ng003").out == project.run("explain", "checked-and-excluded").out != ""
    assert all(rule.name in project.run("explain").out for rule in RULES)


def test_the_rules_page_has_the_text_of_explain():
    assert rules_markdown() in (ROOT / "docs/rules.md").read_text(), "paste in the output of `rules_markdown()`"


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in KEYS if f"| `{key}` |" not in page] == []


def test_the_readme_shows_real_output(project, monkeypatch):
    monkeypatch.chdir(ROOT)
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert project.run("examples").out == shown
