"""Reads `python_classes` and `python_functions` from the files in which pytest looks for its settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.project.config import parse_toml
from no_grad_lint.project.decoding import decode_utf8, mentions
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.source.text import Unreadable

PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")

_KEYS = ("python_classes", "python_functions")
_TOML_TABLES = ("pytest", "tool.pytest", "tool.pytest.ini_options")
_INI_SECTIONS = ("pytest", "tool:pytest")
_WORD = re.compile(r"""[^\s"']+""")


def pytest_names_in(folder: str, files: FileSystem) -> PytestNames:
    """Merge what all the files in a folder say, since which of them pytest reads depends on how it is called."""
    names = PytestNames()
    for file_name in PYTEST_FILES:
        path = os.path.join(folder, file_name)
        if not files.is_file(path):
            continue
        for section in _read_sections(path, files):
            classes = _patterns(section, "python_classes")
            functions = _patterns(section, "python_functions")
            names = names.union(PytestNames(classes, functions))
    return names


def _read_sections(path: str, files: FileSystem) -> list[Mapping[str, Any]]:
    """Return the sections of a file that hold pytest's settings. A file that mentions neither key is not parsed."""
    try:
        data = files.read(path)
    except Unreadable as error:
        raise _error(path, str(error)) from None
    if not any(mentions(data, key) for key in _KEYS):
        return []
    text = decode_utf8(path, data)
    if path.endswith(".toml"):
        document = parse_toml(path, text)
        return [_toml_table(document, name) for name in _TOML_TABLES]
    return _ini_sections(path, text)


def _toml_table(document: dict[str, Any], dotted_name: str) -> Mapping[str, Any]:
    """Return the table that has a dotted name, or an empty one if there is none."""
    table = document
    for key in dotted_name.split("."):
        value = table.get(key)
        if not isinstance(value, dict):
            return {}
        table = value
    return table


def _ini_sections(path: str, text: str) -> list[Mapping[str, Any]]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_file(text.splitlines(), relative(path))
    except configparser.Error as error:
        cause_on_one_line = " ".join(str(error).split())
        raise _error(path, cause_on_one_line) from None
    return [parser[name] for name in _INI_SECTIONS if name in parser]


def _patterns(section: Mapping[str, Any], key: str) -> tuple[str, ...]:
    """Return the words of a setting, and of an override of it in `addopts`, such as `-o python_functions=check`."""
    values = [_as_text(section.get(key, ""))]
    addopts = _as_text(section.get("addopts", ""))
    # An override has its quotes around the whole of `key=value`, or around the value, or has none.
    override = rf"""["']{key}=([^"']*)|{key}=("[^"]*"|'[^']*'|\S*)"""
    for inside_quotes, after_bare_key in re.findall(override, addopts):
        values.append(inside_quotes or after_bare_key)
    return tuple(_WORD.findall(" ".join(values)))


def _as_text(value: object) -> str:
    """Return a setting as one string, as an ini file has it. TOML may give a list of words instead."""
    if isinstance(value, list):
        return " ".join(f"'{word}'" for word in value)
    return str(value)


def _error(path: str, cause: str) -> LintError:
    return LintError(f"cannot read pytest's settings in {relative(path)}: {cause}")
