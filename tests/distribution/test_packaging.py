"""The wheel is complete, and works away from the checkout."""

import shutil
import site
import subprocess
import sys
import zipfile

from conftest import EXCLUDES_Y, ROOT, op_test


def run(*command, **options):
    return subprocess.run([sys.executable, *map(str, command)], capture_output=True, text=True, check=False, **options)


def test_the_wheel(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for name in ("no_grad_lint", "whitelist"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    built = run("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("*.whl")

    expected = {path.relative_to(ROOT).as_posix() for path in (ROOT / "no_grad_lint").rglob("*.*")}
    expected = {name for name in expected if "__pycache__" not in name}
    expected |= {
        "no_grad_lint/whitelist/__init__.py",
        "no_grad_lint/whitelist/no_grad_set_white_list.py",
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected

    assert run("-m", "pip", "install", "--no-deps", "--no-index", "--target", installed, wheel).returncode == 0
    (tmp_path / "work").mkdir()
    (tmp_path / "work/test_a.py").write_text(op_test(EXCLUDES_Y))
    # -S keeps the checkout's editable install from being found.
    environment = {"PYTHONPATH": ":".join([str(installed), *site.getsitepackages()])}
    done = run("-S", installed / "bin/no-grad-lint", "--no-cache", cwd=tmp_path / "work", env=environment)
    assert done.returncode == 1, done.stderr
    assert "NG001" in done.stdout and str(installed / "no_grad_lint/whitelist") in done.stdout
