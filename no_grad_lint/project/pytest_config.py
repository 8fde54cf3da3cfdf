"""Reads `python_classes` and `python_functions` from the files in which pytest looks for its settings."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.project.config import parse_toml
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.source.text import Unreadable

PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")

_KEYS = ("python_classes", "python_functions")


def pytest_names_in(folder: str, files: FileSystem) -> PytestNames:
    """Merge what all the files in a folder say. Which of them pytest reads depends on how it is called."""
    names = PytestNames()
    for path in filter(files.is_file, (os.path.join(folder, name) for name in PYTEST_FILES)):
        for section in _sections(path, files):
            names = names.union(PytestNames(*(_patterns(section, key) for key in _KEYS)))
    return names


def _sections(path: str, files: FileSystem) -> Iterator[Mapping[str, Any]]:
    try:
        data = files.read(path)
    except Unreadable as error:
        raise LintError(f"cannot read pytest's settings in {relative(path)}: {error}") from None
    words = data.replace(b"\0", b"")  # so that UTF-16 is refused, and not passed over
    if not any(key.encode() in words for key in _KEYS):
        return
    if path.endswith(".toml"):
        document = parse_toml(path, data)
        for keys in (["pytest"], ["tool", "pytest"], ["tool", "pytest", "ini_options"]):
            yield _table(document, keys)
    else:
        yield from _ini_sections(path, data)


def _table(document: Any, keys: list[str]) -> Mapping[str, Any]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def _ini_sections(path: str, data: bytes) -> list[Mapping[str, str]]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_file(data.decode("utf-8-sig").splitlines(), relative(path))
    except UnicodeDecodeError:
        raise LintError(f"cannot read pytest's settings in {relative(path)}: it is not UTF-8") from None
    except configparser.Error as error:
        cause = " ".join(str(error).split())
        raise LintError(f"cannot read pytest's settings in {relative(path)}: {cause}") from None
    return [parser[name] for name in ("pytest", "tool:pytest") if name in parser]


def _patterns(section: Mapping[str, Any], key: str) -> tuple[str, ...]:
    """Return the words of a setting, and of an override of it in `addopts`, such as `-o python_functions=check`."""
    overrides = re.findall(rf"""["']{key}=([^"']*)|{key}=("[^"]*"|'[^']*'|\S*)""", _text(section.get("addopts", "")))
    values = [_text(section.get(key, "")), *(quoted or plain for quoted, plain in overrides)]
    return tuple(re.findall(r"""[^\s"']+""", " ".join(values)))


def _text(value: object) -> str:
    """TOML may give a list of words where an ini file has them in one string."""
    return " ".join(f"'{word}'" for word in value) if isinstance(value, list) else str(value)
