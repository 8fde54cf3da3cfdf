"""Each line of `fixtures/want` has exactly the findings that its `# want:` mark lists."""

import re
import shutil
from collections import Counter

import pytest
from conftest import FIXTURES

from no_grad_lint.rules import rule_named

FOLDER = FIXTURES / "want"


def wanted():
    marks = Counter()
    for path in FOLDER.rglob("*.py"):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            for code, severity in re.findall(r"(NG\d+)(?:\((\w+)\))?", line.partition("# want:")[2]):
                marks[path.relative_to(FOLDER).as_posix(), number, code, severity or rule_named(code).severity] += 1
    return marks


@pytest.fixture
def cases(project):
    shutil.copytree(FOLDER, project.path, dirs_exist_ok=True)
    return project


def test_findings_are_those_wanted(cases):
    found = Counter((each["path"], each["line"], each["code"], each["severity"]) for each in cases.findings("."))
    assert (wanted() - found, found - wanted()) == (Counter(), Counter())


def test_a_finding_is_reported_in_the_base_file_when_only_the_subclass_is_linted(cases):
    in_base = [each for each in cases.findings("test_classes.py") if each["path"] == "helpers/bases.py"]
    assert [(each["code"], each["classes"]) for each in in_base] == [("NG001", ["TestMixin"])]


def test_cache_and_jobs_do_not_change_the_output(cases):
    for command in ("check", "audit"):
        flags = (["--no-cache", "--jobs", "1"], ["--jobs", "3"], [])
        first, *others = [cases.run(command, ".", "--format", "json", *each) for each in flags]
        assert first.json["findings" if command == "check" else "ops"]
        assert others == [first, first]


def test_triage_does_not_change_the_output(cases, monkeypatch):
    from no_grad_lint.analysis.triage.signs import Interest

    cases.write(
        {
            "test_plain.py": "while True: pass\n",
            "test_quiet.py": "from helpers.bases import Binary\nclass T(Binary): pass\n",
        }
    )
    with_triage = cases.findings(".", "--show-exempt", "--no-cache")
    assert with_triage
    monkeypatch.setattr("no_grad_lint.check.Interest", type("All", (), {"SETS": Interest.ANY}))
    assert cases.findings(".", "--show-exempt", "--no-cache") == with_triage
