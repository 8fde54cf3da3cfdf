"""What the workers say of files, most of them generated, is compared with what those do when they really run.

For a long run of the generator, set `SEEDS`, as in `SEEDS=0:2000 pytest tests/analysis/test_against_execution.py`.
"""

import os
import random

import pytest
from conftest import FIXTURES
from executing import Batch
from programs import DEVICES, PLAIN, PRELUDE, WILD, programs


def seeds(count):
    return range(*map(int, os.environ.get("SEEDS", f"0:{count}").split(":")))


def calls_in(*runs):
    assert [run.failure for run in runs if run.failure] == []
    return {call for run in runs for call in run.calls}


def errors_in(findings, calls):
    """Each set that was passed needs NG001 or NG008 at a call on its way, and each NG001 needs such a set."""
    sets = [call for call in calls if call.no_grad_set is not None]
    reported = {(each["line"], each["op_type"]) for each in findings if each["code"] == "NG001"}
    doubted = {each["line"] for each in findings if each["code"] == "NG008"}
    return [
        *(("failure", each["message"]) for each in findings if each["code"] == "NG009"),
        *(("false alarm", each) for each in reported - {(line, call.op) for call in sets for line in call.lines}),
        *(("miss", call) for call in sets if not any((x, call.op) in reported or x in doubted for x in call.lines)),
    ]


def checks_in(facts):
    """As the first fields of a `Call`."""
    assert not facts.doubts and not facts.unreadable
    return {
        (
            cls.name,
            check.op_type,
            None if check.inputs is None else tuple(sorted(each.name for each in check.inputs)),
            check.checked,
            check.no_grad_set and ("unknown" if check.no_grad_set.names is None else check.no_grad_set.names),
        )
        for cls in facts.classes
        for check in cls.checks
    }


@pytest.mark.parametrize("path", sorted((FIXTURES / "executable").glob("*.py")), ids=lambda path: path.stem)
def test_fixture(tmp_path, path):
    batch = Batch(tmp_path, {"fixture": path.read_text()})
    calls = calls_in(batch.run()["fixture"])
    assert len(calls) > 10
    assert checks_in(batch.facts()["fixture"]) == {call[:5] for call in calls}
    reported = {each["op_type"] for each in batch.findings()["fixture"] if each["code"] == "NG001"}
    assert reported == {call.op for call in calls if call.no_grad_set is not None}


@pytest.mark.parametrize(
    ("grammar", "count", "machines", "least_sure"),
    [
        pytest.param(PLAIN, 60, [()], 0.8, id="plain"),
        pytest.param(DEVICES, 14, [(), ("gpu",), ("xpu",), ("gpu", "xpu")], 0.6, id="devices"),
        pytest.param(WILD, 16, [()], 0.1, id="wild"),
    ],
)
def test_check_neither_misses_nor_makes_up_a_set(tmp_path, grammar, count, machines, least_sure):
    batch = Batch(tmp_path, programs(grammar, seeds(count)))
    runs, findings = [batch.run(devices) for devices in machines], batch.findings()
    passing = [name for name in batch.names if not any(run[name].failure for run in runs)]
    assert len(passing) >= 0.97 * len(batch.names)  # now and then a `return` leaves an `assertRaises` unmet
    errors = {name: errors_in(findings[name], calls_in(*(run[name] for run in runs))) for name in passing}
    assert {name: found for name, found in errors.items() if found} == {}
    codes = [{each["code"] for each in found} for found in findings.values()]
    assert sum("NG008" not in each for each in codes) >= least_sure * len(codes)
    assert any("NG001" in each for each in codes)


def test_audit_knows_the_checks_that_are_made(tmp_path):
    sources = programs(PLAIN, seeds(30))
    batch = Batch(tmp_path, sources)
    runs, compared = batch.run(), 0
    for name, facts in batch.facts().items():
        sets = [check.no_grad_set for cls in facts.classes for check in cls.checks if check.no_grad_set]
        if not facts.doubts and all(each.form == "collection" for each in sets):
            found, made = checks_in(facts), {call[:5] for call in calls_in(runs[name])}
            may_catch_a_failure = "except Exception" in sources[name]  # which a run that passes does not show
            assert found >= made if may_catch_a_failure else found == made, name
            compared += 1
    assert compared >= 0.8 * len(batch.names)


REMARKS = [
    "x is in range(3)",
    'self.check_grad(["X"], "Out", no_grad_set={"Y"})',
    "self.ng = kw.clear(); global ng",
    "getattr(self, name) or exec(text)",
    "def class return yield raise try: import helper",
    "unittest.skip OpTest @ ) ] } ( [ { '",
]


def annotated(source, remark):
    """With `remark()` as the comment of every line and the docstring of every body. It may be empty."""
    lines = []
    for line in source.splitlines():
        lines.append(line + (f"  # {text}" if (text := remark()) else ""))
        if line.lstrip().startswith(("def ", "class ")):
            indentation = line[: len(line) - len(line.lstrip())]
            lines.append(f'{indentation}    """{text} """' if (text := remark()) else "")
    return "\n".join(lines) + "\n"


def test_comments_and_docstrings_change_no_fact(tmp_path):
    sources, chooser = programs(PLAIN, seeds(14)) | programs(WILD, range(4)), random.Random(0)
    answers = []
    for remark in (lambda: "", lambda: chooser.choice(REMARKS)):
        batch = Batch(tmp_path, {name: annotated(source, remark) for name, source in sources.items()})
        findings = {
            name: [(x["code"], x["line"], x["message"]) for x in each] for name, each in batch.findings().items()
        }
        answers.append((batch.facts(), findings))
    assert all(facts.classes for facts in answers[0][0].values())
    assert answers[1] == answers[0]


REFORMATS = [
    lambda text: text.replace("    ", "\t"),
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "  # ) self.check_grad(\n\n"),
    lambda text: text.replace(", ", " ,\\\n "),
    lambda text: text.replace('"', "'"),
    lambda text: text.replace("self.", "(self) . "),
    lambda text: "\ufeff" + text.rstrip(),
]


def test_reformatting_changes_no_check(tmp_path):
    sources = programs(PLAIN, seeds(2 * len(REFORMATS)))
    changed = {name: REFORMATS[index % len(REFORMATS)](text) for index, (name, text) in enumerate(sources.items())}
    before, after = (
        {name: checks_in(facts) for name, facts in Batch(tmp_path, each).facts().items()} for each in (sources, changed)
    )
    assert all(before.values())
    assert after == before


def test_arbitrary_bytes_give_facts_or_a_named_cause(tmp_path):
    chooser, text = random.Random(0), PRELUDE.encode()
    places = [chooser.randrange(len(text)) for _ in range(100)]
    files = {
        f"junk{n}": text[:at] + chooser.randbytes(chooser.randint(1, 8)) + text[at:] for n, at in enumerate(places)
    }
    problems = [each for facts in Batch(tmp_path, files).facts().values() for each in facts.unreadable]
    assert problems
    assert [each for each in problems if each.span.line < 1 or "bug" in each.text or "kills" in each.text] == []
