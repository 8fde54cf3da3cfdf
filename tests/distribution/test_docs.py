"""The documentation says what the code does."""

import json
import re

import pytest
from conftest import EXCLUDES_Y, ROOT, op_test

from no_grad_lint.audit.output.phrases import STATUS_PHRASES
from no_grad_lint.check.output.explain import rules_markdown
from no_grad_lint.project.config import KEYS
from no_grad_lint.rules import RULES


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_a_rules_example_breaks_it_and_its_remedy_does_not(project, rule):
    def codes(code):
        if rule.language == "cpp":
            return project.write({"kernels/a.cc": code}).codes(".")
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


def test_the_readme_and_the_first_page_show_real_output(project, monkeypatch):
    monkeypatch.chdir(ROOT)
    output = project.run("examples").out
    assert output.startswith(re.search(r"```text\n(.+?)\.\.\.\n```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
    assert f"$ no-grad-lint examples\n{output}```" in (ROOT / "docs/findings.md").read_text()


def test_the_manual_has_the_words_of_the_reports():
    whitelist = (ROOT / "docs/whitelist.md").read_text()
    assert [status for status, words in STATUS_PHRASES.items() if f"| {words} | `{status}` |" not in whitelist] == []


def test_the_editors_pattern_reads_quiet_output(project):
    task = json.loads(re.search(r"```json\n(.*?)```", (ROOT / "docs/output.md").read_text(), re.DOTALL)[1])["tasks"][0]
    project.write({"test_a.py": op_test(EXCLUDES_Y)})
    (line,) = project.run(*(each.replace("${file}", "test_a.py") for each in task["args"])).out.splitlines()
    found = re.match(task["problemMatcher"]["pattern"]["regexp"], line)
    assert found.groups()[:5] == ("test_a.py", "11", "14", "error", "NG001")


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    def is_broken(name, anchor):
        target = page.parent / name if name else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor and target.exists() else []
        anchors = {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}
        return not target.exists() or (anchor and anchor not in anchors)

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if is_broken(*link)] == []
