"""`check --fix` and `--diff`."""

import os
import subprocess

import pytest
from conftest import op_test


def source(value, op="mul", checked='["X"]', **options):
    return op_test(f'self.check_grad({checked}, "Out", no_grad_set={value})', op=op, inputs=("X", "Filter"), **options)


def fixed(project, content):
    project.write({"test_a.py": content}).run("check", "--fix", ".")
    return (project.path / "test_a.py").read_bytes()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("set('Filter')", "{'Filter'}"),
        ('set( "Filter", )', '{ "Filter", }'),
        ("set(\n'Filter'\n)", "{\n'Filter'\n}"),
        ("('Filter')", "{'Filter'}"),
        ("set(('Filter'))", "{('Filter')}"),
        ("set(\n'Filter'  # why\n)", "{\n'Filter'  # why\n}"),
        ("frozenset('Filter')", "frozenset({'Filter'})"),
        ("'Filter'", "{'Filter'}"),
    ],
)
def test_rewritten(project, before, after):
    assert fixed(project, source(before)) == source(after).encode()
    assert project.codes(".") == []
    assert "Nothing to fix" in project.run("check", "--fix", ".").err


@pytest.mark.parametrize(
    "content",
    {
        "one letter": source("set('X')", checked='["Filter"]'),
        "no input": source("set('residual')"),
        "computed": source("set('Fil' + 'ter')"),
        "would bring NG001": source("('Filter')", op="lerp"),
        "would bring NG003": source("set('Filter')", checked='["X", "Filter"]'),
        "would bring NG005": source("set('Filter')", check_all=False),
        "silenced": source("set('Filter')").rstrip() + "  # no-grad-lint: ignore[NG004]\n",
        "string with other uses": source("NAME") + "NAME = ('Filter')\n",
    }.values(),
)
def test_left_alone(project, content):
    assert fixed(project, content) == content.encode()


def test_a_harmful_fix_does_not_hold_back_the_others(project):
    project.write({"test_a.py": source("set('Filter')"), "test_b.py": source("set('Filter')", check_all=False)})
    notes = project.run("check", "--fix", ".").err
    assert "test_a.py:11:51: fixed" in notes and "test_b.py:11:51: not fixed" in notes and "Re-run" in notes


@pytest.mark.parametrize(("encoding", "first_line"), [("gbk", "# coding: gbk"), ("utf-8-sig", "#")])
def test_every_other_byte_stays(project, encoding, first_line):
    def dress(text):
        text = text.replace('self.check_grad(["X"]', '名 = "字"; self.check_grad(["X"]').replace("class", "\f\nclass")
        return f"{first_line}\n{text}".replace("    ", "\t").replace("\n", "\r\n").rstrip().encode(encoding)

    assert fixed(project, dress(source("set('Filter')"))) == dress(source("{'Filter'}"))


def test_mode_and_link_stay(project):
    project.write({"real/a.txt": source("set('Filter')")})
    os.chmod("real/a.txt", 0o751)
    os.symlink("real/a.txt", "test_a.py")
    project.run("check", "--fix", ".")
    assert os.path.islink("test_a.py") and os.stat("test_a.py").st_mode & 0o777 == 0o751
    assert os.listdir("real") == ["a.txt"] and project.codes(".") == []


def test_diff_writes_nothing_and_applies(project):
    before = source("set('Filter')").rstrip()
    diff = project.write({"test_a.py": before}).run("check", "--diff", ".").out
    assert (project.path / "test_a.py").read_text() == before
    subprocess.run(["git", "apply"], input=diff.encode(), check=True)
    assert (project.path / "test_a.py").read_text() == source("{'Filter'}").rstrip()


def test_hard_links_stay(project):
    project.write({"test_a.py": source("set('Filter')")})
    os.link("test_a.py", "other.txt")
    project.run("check", "--fix", ".")
    assert os.path.samefile("test_a.py", "other.txt")
    assert (project.path / "other.txt").read_text() == source("{'Filter'}")


def test_a_read_only_file_stops_the_fix_before_any_write(project, monkeypatch):
    project.write(dict.fromkeys(["test_a.py", "test_b.py"], source("set('Filter')")))
    monkeypatch.setattr(os, "access", lambda path, mode: "test_b" not in path)  # root may write anything
    ran = project.run("check", "--fix", ".")
    assert ran.status == 2 and "cannot fix test_b.py: it is read-only. No file was changed." in ran.err
    assert (project.path / "test_a.py").read_text() == source("set('Filter')")


def test_a_failed_write_names_the_files_already_written(project, monkeypatch):
    def replace(old, new, real=os.replace):
        if new.endswith("test_b.py"):
            raise OSError(28, "No space left on device")
        real(old, new)

    project.write(dict.fromkeys(["test_a.py", "test_b.py"], source("set('Filter')")))
    monkeypatch.setattr(os, "replace", replace)
    assert "No space left on device. Already fixed: test_a.py." in project.run("check", "--fix", ".").err
    assert [each["path"] for each in project.findings(".")] == ["test_b.py"]
