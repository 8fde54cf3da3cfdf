"""The approval gate of `review`."""

import json
import os
import shutil

import pytest
from conftest import WHITELIST, op_test, whitelist
from reviewing import entries, on_main, rest, review

ADDED = whitelist(["kron", "lerp"], ["mul"])


def gate(repository, reviews=None, *args):
    report = review(repository, *args, reviews=reviews)
    approval = report["approval"]
    assert report["status"] == (approval["needed"] and not approval["granted"])
    return approval | {"why": " ".join(approval["notes"]), "changes": entries(report)}


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        (ADDED, True),
        (whitelist(["kron"], ["mul", "lerp"]), True),
        (whitelist(["kron", "mul"]), True),
        (whitelist(["kron", "mul"], ["mul"]), True),
        (whitelist([], ["mul", "kron"]), False),
        (whitelist([], ["mul"]), False),
        ("# reordered\nNEED_TO_FIX_OP_LIST = ['mul', 'mul']\nNO_CHECK_LIST = ('kron',)", False),
    ],
)
def test_what_needs_approval(repository, text, needed):
    approval = gate(repository.write({WHITELIST: text}))
    assert (approval["needed"], approval["granted"], approval["approvers"]) == (needed, False, ["owner"])
    assert ("ask @owner" in approval["why"]) == needed


@pytest.mark.parametrize(
    ("states", "granted"),
    [
        (["APPROVED"], True),
        (["APPROVED", "COMMENTED", "PENDING"], True),
        (["CHANGES_REQUESTED", "APPROVED"], True),
        (["APPROVED", "CHANGES_REQUESTED"], False),
        (["APPROVED", "DISMISSED"], False),
        (["COMMENTED"], False),
        ([], False),
    ],
)
def test_the_last_deciding_review_counts(repository, states, granted):
    head = repository.commit({WHITELIST: ADDED})
    assert gate(repository, [rest(head, state, "OwNeR") for state in states])["granted"] is granted


def test_only_approvers_count(repository):
    head = repository.commit({WHITELIST: ADDED})
    approval = gate(repository, [rest(head, login="author", id=8), rest(head) | {"user": None}])
    assert not approval["granted"] and "not an approver" in approval["why"]


def test_ids_and_required_approvals(repository):
    on_main(repository, {"pyproject.toml": "[tool.no-grad-lint]\napprovers = ['@one', 1, 2]\nrequired-approvals = 2"})
    head = repository.commit({WHITELIST: ADDED})
    one, two = rest(head, login="one", id=1), rest(head, login="two", id=2)
    assert not gate(repository, [one, one, rest(head, login="2", id=9)])["granted"]
    assert gate(repository, [one, two])["approved_by"] == ["one", "two"]


def test_an_approval_covers_only_the_entries_of_its_commit(repository):
    early = repository.commit({WHITELIST: whitelist(["kron"], ["mul", "lerp"])})
    repository.commit({"README": "later, and harmless"})
    assert gate(repository, [rest(early)])["granted"]
    for later, op in ((whitelist(["kron"], ["mul", "lerp", "outer"]), "outer"), (ADDED, "lerp")):
        approval = gate(repository.write({WHITELIST: later}), [rest(early)])
        assert not approval["granted"] and f"did not yet hold `{op}`" in approval["why"]


@pytest.mark.parametrize(("commit", "why"), [(None, "names no commit"), ("a" * 40, "not in this clone")])
def test_an_approval_of_an_unknown_commit_does_not_count(repository, commit, why):
    approval = gate(repository.write({WHITELIST: ADDED}), [rest(commit)])
    assert not approval["granted"] and why in approval["why"]


@pytest.mark.parametrize(
    "files", [{".github/CODEOWNERS": "* @author"}, {"pyproject.toml": "[tool.no-grad-lint]\napprovers = ['author']"}]
)
def test_a_change_cannot_appoint_its_approver(repository, files):
    head = repository.commit(files | {WHITELIST: ADDED})
    approval = gate(repository, [rest(head, login="author")])
    assert (approval["granted"], approval["approvers"]) == (False, ["owner"])


def test_approvers_are_those_at_the_tip_of_the_base(repository):
    head = repository.commit({WHITELIST: ADDED})
    repository.git("checkout", "-q", "main")
    repository.commit({".github/CODEOWNERS": "* @successor"})
    approval = gate(repository, [rest(head)], "--head", head)
    assert (approval["granted"], approval["approvers"]) == (False, ["successor"])


def test_a_moved_whitelist_is_compared_by_its_entries(repository):
    shutil.rmtree("white_list")
    assert gate(repository.write({f"test/{WHITELIST}": whitelist(["kron"], ["mul"])}))["changes"] == []
    approval = gate(repository.write({f"test/{WHITELIST}": ADDED}))
    assert (approval["changes"], approval["approvers"]) == ([("lerp", "added")], ["owner"])


def test_tests_and_their_whitelist_may_move_together(repository):
    for name in ("tests", "white_list"):
        shutil.move(name, f"moved/{name}")
    assert gate(repository)["changes"] == []


@pytest.mark.parametrize(
    "files",
    [{f"tests/{WHITELIST}": ADDED}, {"own.py": ADDED, "pyproject.toml": "[tool.no-grad-lint]\nwhitelist = 'own.py'"}],
)
def test_a_shadowing_whitelist_needs_the_old_ones_owner(repository, files):
    on_main(repository, {".github/CODEOWNERS": f"* @author\n/{WHITELIST} @owner"})
    head = repository.commit(files)
    assert not gate(repository, [rest(head, login="author")])["granted"]
    approval = gate(repository, [rest(head)])
    assert (approval["changes"], approval["granted"]) == ([("lerp", "added")], True)


def test_deleting_the_whitelist_brings_in_the_bundled_entries(repository):
    shutil.rmtree("white_list")
    assert ("conv2d", "added") in gate(repository)["changes"]


@pytest.mark.parametrize(
    ("owners", "why"), [("docs/ @owner", "no CODEOWNERS line covers"), ("* @org/team", "cannot be resolved offline")]
)
def test_when_nobody_can_approve(repository, owners, why):
    on_main(repository, {".github/CODEOWNERS": owners})
    approval = gate(repository, [rest(repository.commit({WHITELIST: ADDED}))])
    assert not approval["granted"] and why in approval["why"]


SHAPES = {
    "array": lambda first, last: json.dumps([first, last]).encode(),
    "slurped": lambda first, last: json.dumps([[first], [last]]).encode(),
    "back to back": lambda first, last: f"{json.dumps([first])}{json.dumps([last])}\n[]".encode(),
    "one to a line": lambda first, last: f"{json.dumps(first)}\n{json.dumps(last)}\n".encode(),
    "PowerShell": lambda first, last: json.dumps([first, last]).encode("utf-16"),
    "pr view": lambda *reviews: json.dumps(
        {
            "reviews": [
                {"author": {"login": "owner"}, "state": each["state"], "commit": {"oid": each["commit_id"]}}
                for each in reviews
            ]
        }
    ).encode(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_of_reviews(repository, shape):
    head = repository.commit({WHITELIST: ADDED})
    yes, no = rest(head), rest(head, "CHANGES_REQUESTED")
    assert [gate(repository, SHAPES[shape](*order))["granted"] for order in ((no, yes), (yes, no))] == [True, False]


@pytest.mark.parametrize(("number", "warns"), [(29, False), (30, True), (100, True)])
def test_one_full_page_draws_a_warning(repository, number, warns):
    assert bool(gate(repository, [rest(None, "COMMENTED")] * number)["warnings"]) is warns


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("[{", "not JSON"),
        ('{"message": "Bad credentials"}', "Bad credentials"),
        ("[1]", "review 1"),
        ('[{"state": "APPROVED", "user": "owner"}]', "not an object"),
        ('[{"state": "APPROVED", "user": null, "commit_id": "HEAD"}]', "not a commit id"),
        ('[{"state": "APPROVED", "user": null, "submitted_at": "today"}]', "the time of review 1"),
    ],
)
def test_malformed_reviews(repository, text, cause):
    ran = repository.spawn("review", "--base", "main", "--reviews", "-", stdin=text.encode())
    assert ran.status == 2 and cause in ran.err and "gh api --paginate" in ran.err


def test_a_test_folders_config_does_not_appoint_the_whitelists_approvers(repository):
    on_main(repository, {"a/pyproject.toml": "[tool.no-grad-lint]\napprovers = ['author']"})
    head = repository.commit({WHITELIST: ADDED, "a/test_a.py": op_test()})
    assert gate(repository, [rest(head, login="author")])["approvers"] == ["owner"]


def test_moving_a_whitelist_up_adds_its_entries_for_the_tests_that_it_newly_governs(repository):
    shutil.rmtree("white_list")
    on_main(repository, {f"vendor/{WHITELIST}": ADDED})
    shutil.move("vendor/white_list", "white_list")
    assert ("lerp", "added") in gate(repository)["changes"]


def test_a_decoy_does_not_hide_an_addition_to_the_whitelist_that_it_displaces(repository):
    decoy = {"own.py": whitelist(["kron"], ["mul"]), "pyproject.toml": "[tool.no-grad-lint]\nwhitelist = 'own.py'"}
    head = repository.commit(decoy | {WHITELIST: ADDED})
    assert gate(repository)["changes"] == [("lerp", "added")]
    assert gate(repository, [rest(head)])["granted"]


def test_flags_name_files_of_the_repository_in_each_tree(repository):
    os.symlink(repository.path, "../link")
    repository.write({WHITELIST: ADDED, "own.toml": "[tool.no-grad-lint]\napprovers = ['author']"})
    assert gate(repository, None, "--whitelist", f"../link/{WHITELIST}")["needed"]
    ran = repository.run("review", "--base", "main", "--config", "own.toml")
    assert ran.status == 2 and "the config comes from the base" in ran.err


def test_a_whitelist_that_is_a_link(repository):
    shutil.move(WHITELIST, "list.py")
    os.symlink("../list.py", WHITELIST)
    on_main(repository, {})
    assert gate(repository, [rest(repository.commit({"list.py": ADDED}))])["granted"]


def test_the_base_may_move_the_whitelist_meanwhile(repository):
    head = repository.commit({WHITELIST: ADDED})
    repository.git("checkout", "-q", "main")
    shutil.move("white_list", "whitelist")
    repository.commit({".github/CODEOWNERS": "/whitelist/ @owner"})
    assert gate(repository, [rest(head)], "--head", head)["granted"]


def test_a_move_out_of_the_code_owners_reach_is_called_out(repository):
    shutil.move("white_list", "whitelist")
    assert "No CODEOWNERS line covers whitelist/" in repository.run("review", "--base", "main").out


def test_a_branch_named_like_the_approved_commit_is_not_that_commit(repository):
    repository.commit({WHITELIST: ADDED})
    repository.git("branch", "abcdef012345")
    approval = gate(repository, [rest("abcdef012345")])
    assert not approval["granted"] and "not in this clone" in approval["why"]


@pytest.mark.parametrize(
    ("time", "granted"),
    [("2025-02-07T09:29:59Z", False), ("2025-02-07T09:30:00Z", True), ("2025-02-07T17:00:00+08:00", False)],
)
def test_an_approval_cannot_be_older_than_its_commit(repository, monkeypatch, time, granted):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2025-02-07T09:30:00Z")
    approval = gate(repository, [rest(repository.commit({WHITELIST: ADDED})) | {"submitted_at": time}])
    assert (approval["granted"], "before its commit" in approval["why"]) == (granted, not granted)


@pytest.mark.parametrize(
    ("line", "approvers"),
    [
        ("white_list/ @a @b @a  # or @c", ["a", "b"]),
        ("white_list/\t@org/team me@example.com\r", ["@org/team", "me@example.com"]),
        ("white_list/", []),
        ("white_list/ @a, @b", ["first"]),
        ("white_list/ a", ["first"]),
        ("[w]hite_list/ @a", ["first"]),
        ("!white_list/ @a", ["first"]),
        ("White_List/ @a", ["first"]),
        ("/* @a", ["first"]),
        ("# *.py @a\x0c* @a", ["first"]),
    ],
)
def test_codeowners_is_read_as_github_reads_it(repository, line, approvers):
    on_main(repository, {".github/CODEOWNERS": f"* @first\n{line}\n".encode(), "CODEOWNERS": "* @second"})
    assert gate(repository.write({WHITELIST: ADDED}))["approvers"] == approvers


def test_no_approval_opens_a_closed_list(repository):
    on_main(repository, {"pyproject.toml": "[tool.no-grad-lint]\nclose-need-to-fix = true"})
    head = repository.commit({WHITELIST: whitelist(["kron"], ["mul", "lerp"]), "pyproject.toml": ""})
    report = review(repository, reviews=[rest(head)])
    assert (report["status"], [each["refused"] for each in report["whitelist_changes"]]) == (1, [True])
    assert "Refused: NEED_TO_FIX_OP_LIST is closed" in repository.run("review", "--base", "main").out
    assert gate(repository, [rest(repository.commit({WHITELIST: ADDED}))])["granted"]
