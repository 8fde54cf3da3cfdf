"""The commands, the rules and `--fix` give one answer to each question."""

import shlex

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist

HIDES_Y = op_test(EXCLUDES_Y, check_all=False)
CLOSED = {"pyproject.toml": "[tool.no-grad-lint]\nclose-need-to-fix = true\n"}


def report(project, *args):
    return project.run(*args, "--format", "json").json


@pytest.mark.parametrize(
    ("others", "fate", "list_name"),
    [
        ({"cpu/test_b.py": op_test()}, "checked elsewhere", "NOT_CHECK_OP_LIST"),
        ({"cpu/test_a.py": HIDES_Y + op_test(name="TestOther")}, "checked elsewhere", "NOT_CHECK_OP_LIST"),
        ({"xpu/test_b.py": op_test()}, "not checked elsewhere", "NEED_TO_FIX_OP_LIST"),
        ({"cpu/test_b.py": op_test(op="other")}, "not checked elsewhere", "NEED_TO_FIX_OP_LIST"),
    ],
    ids=["same folder", "same file", "other folder", "other op"],
)
def test_check_review_and_audit_agree_on_what_is_checked_elsewhere(repository, others, fate, list_name):
    repository.write({"cpu/test_a.py": HIDES_Y} | others)
    (guidance,) = report(repository, "check", "cpu/test_a.py")["guidance"]
    repository.write({WHITELIST: whitelist(["kron"], ["mul", "lerp"])})
    (change,) = report(repository, "review", "--base", "main")["whitelist_changes"]
    audited = report(repository, "audit", ".", "--op", "lerp")
    (entry,) = audited["whitelist_entries"]
    assert guidance["evidence"] == change["evidence"] == entry["evidence"] == f"`Y` is {fate} in cpu/"
    assert guidance["list"] == list_name
    assert entry["next_step"].startswith("move it") == (list_name == "NOT_CHECK_OP_LIST")
    cells = {(each["input"], each["backend"]): each["status"] for each in audited["ops"][0]["cells"]}
    assert (cells["Y", "cpu"] == "checked") == (fate == "checked elsewhere")


def test_each_message_says_its_scope(project):
    found = project.write({"test_a.py": HIDES_Y, "test_b.py": op_test()}).findings("test_a.py")
    assert found[0]["help"].endswith("another test in its folder checks `Y`")
    assert found[1]["message"].endswith("no test of the class checks it")


def test_a_neighbours_own_findings_are_not_reported(project):
    project.write({"test_a.py": op_test(EXCLUDES_Y), "test_b.py": HIDES_Y})
    assert [each["path"] for each in project.findings("test_a.py")] == ["test_a.py"]


WRITE = 'write {"X2"}'
HIDES = "pass None: really excluding `X2` would hide a gradient that no test of the class checks"
OVERLAPS = "pass None: really excluding `X2` would take it out of this very check"


@pytest.mark.parametrize(
    ("op", "arguments", "check_all", "codes", "advice"),
    [
        ("mul", "['A'], 'Out', set('X2')", True, ["NG004"], WRITE),
        ("lerp", "['A'], 'Out', set('X2')", True, ["NG001", "NG004"], WRITE),
        ("lerp", "['A'], 'Out', set('X2')", False, ["NG001", "NG004"], HIDES),
        ("mul", "['A'], 'Out', set('X2')", False, ["NG004"], HIDES),
        ("mul", "['A', 'X2'], 'Out', set('X2')", True, ["NG004"], OVERLAPS),
        ("mul", "['A'], 'Out', ('X2')", True, ["NG007"], WRITE),
        ("lerp", "['A'], 'Out', ('X2')", True, ["NG007"], "pass None: really excluding `X2` would need a place"),
    ],
)
def test_a_set_of_letters_gets_one_piece_of_advice(project, op, arguments, check_all, codes, advice):
    source = op_test(f"self.check_grad({arguments})", op=op, inputs=("A", "X2"), check_all=check_all)
    found = project.write({"test_a.py": source}).findings(".")
    assert [(each["code"], each["help"][: len(advice)]) for each in found] == [(code, advice) for code in codes]
    notes = project.run("check", "--fix", ".").err
    assert (": fixed" if advice == WRITE else f"not fixed: {advice}") in notes


def test_rules_that_fire_on_a_letter_give_the_same_advice(project):
    source = op_test("self.check_grad(['X'], 'Out', set('X2'))", op="mul", inputs=("X", "X2"))
    found = project.write({"test_a.py": source}).findings(".")
    assert [(each["code"], each["help"]) for each in found] == [("NG003", WRITE), ("NG004", WRITE)]


def test_the_guidance_ends_with_a_command_that_runs(project):
    project.write({"-it's here/test_a.py": op_test(EXCLUDES_Y), "own.py": whitelist()})
    last = project.run(".", "--whitelist", "own.py").out.split("\n\n")[-2].splitlines()[-1]
    program, *args = shlex.split(last.removeprefix("  Then run: `").removesuffix("`"))
    assert (program, project.run(*args).status) == ("no-grad-lint", 1)
    assert project.write({"own.py": whitelist(["lerp"])}).run(*args).status == 0


def test_a_missing_comma_is_named(project):
    text = "NOT_CHECK_OP_LIST = [\n    'kron'  # it's 'fine'\n    \"lerp\",\n]\n"
    ran = project.write({"test_a.py": op_test(EXCLUDES_Y), WHITELIST: text}).run(".")
    assert ran.status == 1 and "add this line" not in ran.out
    assert f"help: add the comma that is missing at {WHITELIST}:2" in ran.out
    assert ran.out.endswith(f"a missing comma joins `kron` and `lerp` into one entry, at {WHITELIST}:2.\n")
    (entry,) = report(project, "audit", ".")["whitelist_entries"]
    assert entry["next_step"] == "add the comma that is missing between `kron` and `lerp`"


def test_the_guidance_does_not_send_an_op_to_a_closed_list(project):
    text = project.write({"test_a.py": HIDES_Y} | CLOSED).run(".").out
    assert "is closed, first add a test that checks `Y`; then add this line to NOT_CHECK_OP_LIST" in text
    assert "to be whitelisted" not in text and report(project, ".")["guidance"][0]["list"] is None
    assert report(project.write({"test_b.py": op_test()}), ".")["guidance"][0]["list"] == "NOT_CHECK_OP_LIST"
