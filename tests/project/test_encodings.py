"""A project's CODEOWNERS, CMake and settings files are read as UTF-8, or refused by name."""

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test, whitelist
from reviewing import on_main

from no_grad_lint.model.errors import LintError
from no_grad_lint.project.config import read_config
from no_grad_lint.project.owners import code_owners
from no_grad_lint.project.pytest_config import pytest_names_in
from no_grad_lint.project.schedule import Schedule
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import Resolver


def read_owners(folder):
    return code_owners(str(folder / WHITELIST), str(folder), FileSystem()).people


def read_builds(folder):
    return Schedule(Resolver(FileSystem(), str(folder))).of_file(str(folder / "test_a.py")).builds


def read_ignored_rules(folder):
    return read_config(str(folder / "pyproject.toml"), FileSystem(), required=False).ignore


def read_test_prefixes(folder):
    return pytest_names_in(str(folder), FileSystem()).functions


OWNERS = f"{WHITELIST} @owner\r\n"
CMAKE = "if(WITH_GPU)\r\n  py_test_modules(a MODULES test_a)\r\nendif()\r\n"

# Each file's text, the function that reads it, and what that should return.
FILES = {
    "CODEOWNERS": (OWNERS, read_owners, ("owner",)),
    "CMakeLists.txt": (CMAKE, read_builds, ("gpu",)),
    "pyproject.toml": ('[tool.no-grad-lint]\r\nignore = ["NG008"]\r\n', read_ignored_rules, ("NG008",)),
    "pytest.ini": ("[pytest]\r\npython_functions = check\r\n", read_test_prefixes, ("check",)),
}

# What precedes a file's text, its encoding, and the cause that the message should give.
NOT_UTF8 = {
    "UTF-16 LE with a BOM": ("\ufeff", "utf-16-le", "it holds NUL bytes, as UTF-16 does"),
    "UTF-16 BE with a BOM": ("\ufeff", "utf-16-be", "it holds NUL bytes, as UTF-16 does"),
    "UTF-16 without a BOM": ("", "utf-16-le", "it holds NUL bytes, as UTF-16 does"),
    "Latin-1": ("\n# café\n", "latin-1", "line 2 has the byte 0xe9"),
    "GBK": ("# 测试\n", "gbk", "line 1 has the byte 0xb2"),
    "Latin-1 after a UTF-8 BOM": ("\xef\xbb\xbf\n#é\n", "latin-1", "line 2 has the byte 0xe9"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", FILES)
def test_utf8_is_read_with_or_without_a_bom(project, name, encoding):
    text, read, expected = FILES[name]
    project.write({name: f"{text}# café 测试\n".encode(encoding), "test_a.py": ""})
    assert read(project.path) == expected


@pytest.mark.parametrize("case", NOT_UTF8)
@pytest.mark.parametrize("name", FILES)
def test_another_encoding_is_refused_with_the_file_and_the_cause(project, name, case):
    text, read, _ = FILES[name]
    prefix, encoding, cause = NOT_UTF8[case]
    project.write({name: (prefix + text).encode(encoding), "test_a.py": ""})
    with pytest.raises(LintError) as raised:
        read(project.path)
    assert str(raised.value) == f"{name} is not UTF-8 ({cause}); save it as UTF-8"


def test_audit_stops_at_a_cmake_file_that_it_cannot_decode(project):
    project.write({"CMakeLists.txt": CMAKE.encode("utf-16"), "test_a.py": op_test(EXCLUDES_Y, op="mul")})
    ran = project.run("audit", ".")
    assert ran.status == 2
    assert "CMakeLists.txt is not UTF-8" in ran.err


def test_review_stops_at_a_codeowners_file_that_it_cannot_decode(repository):
    on_main(repository, {".github/CODEOWNERS": OWNERS.encode("utf-16")})
    repository.write({WHITELIST: whitelist(["kron", "lerp"], ["mul"])})
    ran = repository.run("review", "--base", "main")
    assert ran.status == 2
    assert ".github/CODEOWNERS is not UTF-8" in ran.err


@pytest.mark.parametrize("name", ["pyproject.toml", "setup.cfg", "tox.ini"])
def test_settings_for_other_tools_may_have_any_encoding(project, name):
    project.write({name: "# café\n".encode("latin-1"), "test_a.py": op_test(EXCLUDES_Y)})
    assert project.codes(".") == ["NG001"]


@pytest.mark.parametrize(("name", "text"), [(".github/CODEOWNERS", OWNERS), ("tests/CMakeLists.txt", CMAKE)])
def test_the_change_that_mends_an_encoding_can_be_reviewed(repository, name, text):
    on_main(repository, {name: text.encode("utf-16")})
    edited_test = op_test(EXCLUDES_Y, op="mul") + "size = 1\n"
    repository.write({name: text, WHITELIST: whitelist(["kron", "lerp"], ["mul"]), "tests/test_mul.py": edited_test})
    ran = repository.run("review", "--base", "main")
    assert ran.status == 1, ran.err
    assert f"{name} is not UTF-8 on the base" in ran.out
    assert "@owner" in ran.out


def test_a_cmake_file_that_cannot_be_read_is_not_taken_for_a_missing_one(project, monkeypatch):
    project.write({"CMakeLists.txt": CMAKE, "test_a.py": ""})
    monkeypatch.setattr("no_grad_lint.source.text.MAX_READ_BYTES", 1)
    with pytest.raises(LintError, match=r"cannot read CMakeLists\.txt"):
        read_builds(project.path)
