"""The whitelists beside ours."""

import shutil

import pytest
from conftest import WHITELIST
from reviewing import meanwhile_on_main, on_main, rest, review

SHAPES = "white_list/check_shape_white_list.py"
TEXT = "import sys\nSMALL = [\n    'svd',\n]\nname = sys.argv[1]\nprint(name in SMALL)\n"
GATE = ("--gate", "whitelists")


@pytest.fixture
def lists(repository):
    on_main(repository, {SHAPES: TEXT, ".github/CODEOWNERS": f"{WHITELIST} @owner\n{SHAPES} @measurer @second\n"})
    return repository


def changes(repository):
    return [(each["list"], each["entry"], each["change"]) for each in review(repository)["other_whitelist_changes"]]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('# again\nSMALL: list = sorted({"svd", "svd"})', []),
        ("SMALL = []", [("SMALL", "svd", "removed")]),
        ("SMALL = ['svd' 'mv']", [("SMALL", "svdmv", "added"), ("SMALL", "svd", "removed")]),
        (TEXT + "SMALL += ['mv']", [("SMALL", "mv", "added")]),
        (TEXT + "SMALL.append('mv')", [("SMALL", "mv", "added")]),
        (TEXT + "SMALL = [*SMALL, 'mv']", [("SMALL", "mv", "added")]),
        (TEXT + "ALIAS = SMALL\nALIAS.extend(['mv'])\nALIAS = []", [("SMALL", "mv", "added")]),
        (TEXT + "SMALL.extend(load())", [(None, None, "unreadable")]),
        (TEXT + "SMALL[:] = ['mv']", [(None, None, "unreadable")]),
        (TEXT + "from more import *", [(None, None, "unreadable")]),
        (TEXT + "]", [(None, None, "unreadable")]),
    ],
)
def test_they_are_compared_by_meaning(lists, text, found):
    assert changes(lists.write({SHAPES: text})) == found


def test_an_entry_comes_with_its_place_and_owners(lists):
    report = review(lists.write({SHAPES: TEXT.replace("'svd',", "'svd',\n    'mv',")}))
    (entry,) = report["other_whitelist_changes"]
    assert (entry["path"], entry["line"], entry["approvers"]) == (SHAPES, 4, ["measurer", "second"])
    assert (report["status"], report["approval"]["ungated"]) == (0, ["whitelists"])
    assert "No approval needed" not in lists.run("review", "--base", "main").out


@pytest.mark.parametrize("more", ["SMALL += ['mv']\n", "SMALL += load()\n"])
def test_the_gate_takes_the_files_own_owner_and_what_they_saw(lists, more):
    head = lists.commit({SHAPES: TEXT + more})
    statuses = [review(lists, *GATE, reviews=[rest(head, login=who)])["status"] for who in ("owner", "measurer")]
    assert statuses == [1, 0]
    lists.commit({SHAPES: TEXT + more + "SMALL += ['dot']"})
    assert review(lists, *GATE, reviews=[rest(head, login="measurer")])["status"] == 1


def test_a_removal_passes_the_gate(lists):
    assert "No approval needed" in lists.write({SHAPES: "SMALL = []"}).run("review", "--base", "main", *GATE).out


def test_the_configs_approvers_decide_only_for_a_file_without_owners(lists):
    on_main(lists, {"pyproject.toml": "[tool.no-grad-lint]\napprovers = ['keeper']\ngate = ['whitelists']"})
    assert review(lists.write({SHAPES: "SMALL = ['mv']"}))["approval"]["approvers"] == ["measurer", "second"]
    assert review(lists.write({SHAPES: TEXT, "white_list/new.py": "NEW = ['mv']"}))["approval"]["approvers"] == [
        "keeper"
    ]


def test_an_entry_that_the_base_has_got_since_is_not_new(lists):
    lists.commit({SHAPES: "SMALL = ['svd', 'mv', 'dot']"})
    meanwhile_on_main(lists, {SHAPES: "SMALL = ['svd', 'mv']"})
    assert changes(lists) == [("SMALL", "dot", "added")]


def test_they_may_move_with_ours(lists):
    shutil.move("white_list", "whitelist")
    assert changes(lists) == []


def test_the_modules_beside_a_whitelist_in_an_ordinary_folder_are_not_lists(repository):
    shutil.move(WHITELIST, "own.py")
    on_main(repository, {"pyproject.toml": "[tool.no-grad-lint]\nwhitelist = 'own.py'"})
    assert changes(repository.write({"setup.py": "setup()", "shape_white_list.py": "A = ['mv']"})) == [
        ("A", "mv", "added")
    ]


def test_owners_that_are_named_under_a_former_path_stand_in(lists):
    on_main(lists, {".github/CODEOWNERS": f"old/{SHAPES} @measurer\nvendor/{SHAPES} @vendor", f"vendor/{SHAPES}": ""})
    (entry,) = review(lists.write({SHAPES: "SMALL = ['svd', 'mv']"}))["other_whitelist_changes"]
    assert entry["approvers"] == ["measurer"] and f"CODEOWNERS still has it as old/{SHAPES}" in entry["message"]
