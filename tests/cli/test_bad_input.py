"""No file may crash the linter, hang it, or be passed over in silence."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest
from conftest import EXCLUDES_Y, WHITELIST, op_test

VIOLATION = op_test(EXCLUDES_Y)
CHINESE = op_test(EXCLUDES_Y + "  # 不检查梯度", name="测试")


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def capped(project):
    ran = project.spawn(".", "--format", "json", preexec_fn=cap_memory if sys.platform == "linux" else None)
    assert (ran.status, ran.err) == (1, "")
    return ran.json["findings"]


@pytest.mark.parametrize(
    ("name", "content"),
    {
        "bom": ("test_a.py", b"\xef\xbb\xbf" + VIOLATION.encode()),
        "crlf": ("test_a.py", VIOLATION.replace("\n", "\r\n").encode()),
        "cr": ("test_a.py", VIOLATION.replace("\n", "\r").encode()),
        "tabs": ("test_a.py", VIOLATION.replace("    ", "\t").encode()),
        "gbk": (
            "test_a.py",
            CHINESE.replace("import paddle", "# coding: gbk").replace("import numpy as np", "#").encode("gbk"),
        ),
        "latin-1": (
            "test_a.py",
            (VIOLATION.replace("import numpy as np", "# coding: latin-1") + "# é").encode("latin-1"),
        ),
        "chinese": ("算子 测试/test 一.py", CHINESE.encode()),
        "python 3.14": ("test_a.py", VIOLATION + "type A[T = int] = T\nx = t'{A!r}'\ntry: pass\nexcept A, B: pass\n"),
        "2,900 strings": ("test_a.py", VIOLATION + "x = (" + "'a' " * 2900 + ")"),
        "600 terms": ("test_a.py", VIOLATION + "x = " + " + ".join(["1"] * 600)),
    }.values(),
)
def test_read_like_a_clean_file(project, name, content):
    found = project.write({name: content}).findings(".")
    assert [(each["code"], each["path"], each["line"], each["op_type"]) for each in found] == [
        ("NG001", name, 11, "lerp")
    ]


UNREADABLE = {
    "syntax error": VIOLATION + "def f(:\n",
    "Missing parentheses": VIOLATION + "def f():\n    print 'old'\n",
    "not valid utf-8": CHINESE.encode("gbk"),
    "UTF-16": VIOLATION.encode("utf-16"),
    "coding line": "# coding: klingon\n" + VIOLATION,
    "first two lines must be valid utf-8": f"# 编码 coding: gbk\n{VIOLATION}".encode("gbk"),
    "size limit": VIOLATION + "#" * 2_100_000,
    "nested past the limit": VIOLATION + "x = " + "(" * 5000 + ")" * 5000,
    "adjacent string literals past libcst's limit of 3,000": VIOLATION + "x = (" + "'a' " * 3500 + ")",
    "kills the parser": VIOLATION + "x = " + "-" * 750_000 + "1",
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_named_as_unreadable_while_the_others_are_checked(project, cause):
    bad, good = capped(project.write({"test_bad.py": UNREADABLE[cause], "test_good.py": VIOLATION}))
    assert (bad["code"], bad["path"], good["code"]) == ("NG009", "test_bad.py", "NG001")
    assert cause in bad["message"]


def test_a_broken_file_that_does_not_matter_is_not_parsed(project):
    assert project.write({"old.py": "print 'old'\n"}).codes(".") == []


def test_a_broken_base_is_named(project):
    project.write(
        {
            "base.py": "class Base(:\n",
            "test_a.py": VIOLATION.replace("op_test import OpTest", "base import Base as OpTest"),
        }
    )
    assert [(each["code"], each["path"]) for each in project.findings("test_a.py")] == [
        ("NG009", "base.py"),
        ("NG008", "test_a.py"),
    ]


def test_no_permission(project, monkeypatch):
    def refusing(real):
        def call(path, *args):
            if "secret" in os.path.basename(path):
                raise PermissionError(13, "Permission denied")
            return real(path, *args)

        return call

    project.write({"secret.py": "", "secrets/test_a.py": ""})
    monkeypatch.setattr(os, "open", refusing(os.open))  # root, as in CI, may read anything
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    found = [(each["path"], each["message"]) for each in project.findings(".")]
    assert found == [(path, "not checked: permission denied") for path in ("secret.py", "secrets")]


ENDLESS = {
    "while": "while True:\n    self.x = [1]",
    "recursion": "def f(n): return f(n + 1) + f(n + 2)\nf(0)",
    "method recursion": "self.test_it(); self.test_it()",
    "text": "'x' * 10**12; 'x'.ljust(10**12); '%1000000000000d' % 1; f'{1:>{10**12}}'",
    "power": "9**9**9; 1 << 10**12",
    "range": "list(range(10**12)); [i for i in range(10**12)]; [0] * 10**12; sum(range(10**12))",
    "doubling": "x, s = (1,), 'x'\nfor _ in 'a' * 200:\n    x = (x, x); s += s\nx == x[0]; {x: 1}; str(x)",
    "loops": "for a in 'a' * 900:\n  for b in 'b' * 900:\n    for c in 'c' * 900:\n      self.x = a + b + c",
    "branches": "x = []\n" + "".join(f"if paddle.f({i}): x.append({i})\n" for i in range(200)) + "sorted(x)",
    "returns": "".join(f"if paddle.f({i}):\n    if paddle.g({i}): return\n" for i in range(200)),
    "self-containing": "x = []; x.append(x); x == [x]; np.array(x); self.inputs['X'] = x",
    "product": "import itertools\nlist(itertools.product(range(999), repeat=15))",
}


@pytest.mark.parametrize("name", ENDLESS)
def test_analysis_ends_and_the_other_checks_are_judged(project, name):
    source = op_test(ENDLESS[name], EXCLUDES_Y) + f"    def test_other(self):\n        {EXCLUDES_Y}\n"
    found = capped(project.write({"test_a.py": source}))
    last = source.count("\n")
    assert found[-1]["code"] == "NG001" and found[-1]["line"] == last
    assert {each["code"] for each in found[:-1]} & {"NG001", "NG008"}
    assert "NG009" not in {each["code"] for each in found}


def test_a_limit_is_reported_with_its_cause(project):
    project.write({"test_a.py": op_test("self.test_it()", EXCLUDES_Y, op="mul")})
    (finding,) = project.findings(".")
    assert (finding["code"], finding["line"]) == ("NG008", 12)
    assert "deeper than the limit" in finding["message"]


def test_a_long_call_that_makes_tests_is_not_taken_for_a_computation(project):
    factory = f"""
def make(op, size):
    globals()[f"Test{{op}}{{size}}"] = type("Made", (TestOp,), {{"setUp": lambda self: setattr(self, "op_type", op)}})
def make_all(last):
    for size in {list(range(800))}:
        make("mul", size)
    make("lerp", last)
make_all(7)
"""
    project.write({"test_a.py": op_test(EXCLUDES_Y, op="mul") + factory})
    assert [(each["code"], each["op_type"]) for each in project.findings(".")] == [("NG001", "lerp")]


def test_import_cycles(project):
    project.write(
        {
            "test_a.py": "from b import B, x\ny = x\n" + VIOLATION,
            "b.py": "from test_a import TestOp, x\nfrom b import *\nclass B(TestOp): z = x\n",
        }
    )
    assert project.codes(".") == ["NG001"]


def test_odd_directory_entries_do_not_stop_the_walk(project):
    project.write({"x.py/test_a.py": VIOLATION})
    os.symlink(".", "loop")
    os.symlink("self.py", "self.py")
    os.symlink("gone.py", "dangling.py")
    os.mkfifo("fifo.py")
    ran = project.spawn(".", "--format", "json")
    assert [each["path"] for each in ran.json["findings"]] == ["x.py/test_a.py"]
    assert [each["path"] for each in ran.json["summary"]["skipped"]] == ["dangling.py", "fifo.py", "self.py", "loop"]
    assert project.codes("fifo.py") == ["NG009"]


HOSTILE = "[/b]\x1b[2J\u202e##[error]<img src=x>|@all"


@pytest.mark.parametrize("output", ["text", "concise", "json", "github", "sarif", "markdown"])
def test_source_text_and_file_names_stay_text(project, output):
    source = op_test(f"self.check_grad(['X'], 'Out', {{'{HOSTILE}'}})  # {HOSTILE}", op=f"\\n::error::{HOSTILE}")
    out = project.write({"::error::\n\x1b.py": source}).run(".", "--format", output).out
    assert "NG001" in out and "[/b" in out.replace("\\", "")
    assert not any(each in out for each in ("\x1b", "\u202e", "##["))
    commands = [line for line in out.splitlines() if line.lstrip().startswith("::")]
    assert len(commands) == (2 if output == "github" else 0)


@pytest.mark.parametrize("encoding", ["ascii", "gbk"])
def test_consoles_that_are_not_utf8(project, encoding):
    project.write({"测试✓.py": CHINESE, os.fsdecode(b"\xff.py"): VIOLATION})
    ran = project.spawn(".", env={"PYTHONIOENCODING": encoding})
    assert (ran.status, ran.err, ran.out.count("error NG001")) == (1, "", 2)


def test_a_terminal_gets_colour_and_no_markup(project):
    project.write({"test_a.py": op_test(f"{EXCLUDES_Y}  # [/b] [i] \x1b[2J")})
    screen, terminal = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-m", "no_grad_lint", "."], stdout=terminal, env=environment, check=False)
    shown = os.read(screen, 10_000).decode()
    assert "\x1b[1;31merror" in shown and "# [/b] [i] \\x1b[2J" in shown


def test_a_closed_pipe_keeps_the_verdict(project):
    project.write({"test_a.py": VIOLATION})
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [sys.executable, "-m", "no_grad_lint", "."], stdout=writing, stderr=subprocess.PIPE, check=False
    )
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_leaves_no_traceback_and_no_process(project):
    project.write({f"test_{number}.py": VIOLATION + f"x = {number}\n" * 2000 for number in range(200)})
    command = [sys.executable, "-m", "no_grad_lint", ".", "--cache-dir", "cache"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    while not (project.path / "cache").exists() and process.poll() is None:
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate(timeout=60)[1].strip(), process.returncode) == (b"no-grad-lint: interrupted", 130)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize("closed", [[1], [2], [0], [0, 1, 2]])
@pytest.mark.parametrize("args", [["."], [".", "--format", "json"], [".", "--diff"]])
def test_closed_streams_keep_the_verdict(project, closed, args):
    ran = project.write({"test_a.py": VIOLATION}).spawn(*args, preexec_fn=lambda: list(map(os.close, closed)))
    assert ran.status == 1 and "rror:" not in ran.err and "Traceback" not in ran.err


@pytest.mark.parametrize("args", [["-"], ["review", "--base", "main", "--reviews", "-"]])
def test_reading_closed_standard_input(repository, args):
    ran = repository.spawn(*args, preexec_fn=lambda: os.close(0))
    assert (ran.status, ran.err) == (2, "no-grad-lint: error: standard input is closed, so `-` cannot be read\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_report_that_cannot_be_written_is_no_pass(project):
    ran = project.spawn(".", preexec_fn=lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 1))
    assert (ran.status, ran.err) == (2, "no-grad-lint: error: cannot write the report: no space left on device\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (WHITELIST, "NOT_CHECK_OP_LIST = []\nVERSION = 0x{}"),
        ("pyproject.toml", "[tool.no-grad-lint]\nrequired-approvals = 0x{}"),
        ("pyproject.toml", "[tool.no-grad-lint]\nstrict = 0x{}"),
        ("pyproject.toml", "[tool.no-grad-lint]\napprovers = ['{}']"),
    ],
)
def test_a_huge_number_is_named(project, name, text):
    ran = project.write({name: text.format("9" * 5000)}).run(".")
    assert ran.status == 2 and name in ran.err and "too large a number" in ran.err


def test_conditions_that_share_their_parts_are_not_unfolded(project):
    """Each `ok` hangs on the one before in two ways, which makes 2**40 paths through 40 conditions."""
    step = "ok = bool(np.ones(1)[0] and np.ones(1)[0] and np.ones(1)[0]) if ok else bool(ok or np.ones(1)[0])"
    project.write({"test_a.py": op_test("ok = bool(np.ones(1)[0])", *[step] * 40, "if ok:", f"    {EXCLUDES_Y}")})
    ran = project.spawn("check", ".", "--format", "json")
    assert [each["code"] for each in ran.json["findings"]] == ["NG008"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "args",
    [
        ["check", "--no-cache", "--format", "json"],
        ["check", "--no-cache", "--show-exempt"],
        ["audit", "--no-cache", "--format", "html"],
        ["review", "--no-cache", "--base", "main", "--format", "markdown"],
        ["explain", "NG001"],
        ["--help"],
    ],
    ids=" ".join,
)
def test_a_report_that_a_full_disk_cuts_short(repository, tmp_path, args, unbuffered):
    with open(tmp_path / "report", "wb") as report:
        done = subprocess.run(
            [sys.executable, "-m", "no_grad_lint", *args],
            stdout=report,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)),
        )
    assert done.returncode == 2 and b"too large" in done.stderr
