"""`[tool.no-grad-lint]` in `pyproject.toml`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import did_you_mean, listing
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.source.text import Unreadable

TABLE = "no-grad-lint"
GATES = ("coverage", "whitelists")


@dataclass(frozen=True, slots=True)
class Config:
    """Paths in it are absolute; `exclude` is relative to the folder of `path`."""

    path: str | None = None
    whitelist: str | None = None
    approvers: tuple[str | int, ...] = ()  # logins, numeric ids and teams
    required_approvals: int = 1
    gate: tuple[str, ...] = ()  # of `GATES`
    close_need_to_fix: bool = False
    exclude: tuple[str, ...] = ()
    import_roots: tuple[str, ...] = ()
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    strict: bool = False
    exempt_bfloat16: bool = True
    harness_classes: tuple[str, ...] = ()
    op_definitions: str | None = None


def _list_of(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(type(item) in kinds and item != "" for item in value)


_PATH = ("a path", lambda value: isinstance(value, str) and value != "" and "\0" not in value)
_STRINGS = ("a list of strings", _list_of(str))
_BOOLEAN = ("true or false", lambda value: isinstance(value, bool))
KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "whitelist": _PATH,
    "approvers": ("a list of GitHub logins or numeric ids", _list_of(str, int)),
    "required-approvals": ("a whole number from 1 up", lambda value: type(value) is int and value > 0),
    "gate": (
        'a list of "coverage" and "whitelists"',
        lambda value: isinstance(value, list) and all(item in GATES for item in value),
    ),
    "close-need-to-fix": _BOOLEAN,
    "exclude": _STRINGS,
    "import-roots": _STRINGS,
    "select": _STRINGS,
    "ignore": _STRINGS,
    "strict": _BOOLEAN,
    "exempt-bfloat16": _BOOLEAN,
    "harness-classes": _STRINGS,
    "op-definitions": _PATH,
}


def read_config(path: str, files: FileSystem, *, required: bool) -> Config | None:
    """None if the file has no table for this tool, unless it is `required` to."""
    try:
        data = files.read(path)
    except Unreadable as error:
        raise LintError(f"cannot read the config {relative(path)}: {error}") from None
    words = data.replace(b"\0", b"").replace(b"_", b"-")
    if not required and TABLE.encode() not in words:
        return None
    tools = parse_toml(path, data).get("tool")
    tools = tools if isinstance(tools, dict) else {}
    if "no_grad_lint" in tools:
        raise LintError(f"{relative(path)}: the table is spelled [tool.{TABLE}], with hyphens")
    if TABLE not in tools and not required:
        return None
    if not isinstance(tools.get(TABLE), dict):
        raise LintError(f"{relative(path)} has no [tool.{TABLE}] table")
    return Config(path, **{key.replace("-", "_"): _setting(path, key, value) for key, value in tools[TABLE].items()})


def require_folders(config: Config) -> Config:
    named = [*(("import-roots", each) for each in config.import_roots), ("op-definitions", config.op_definitions)]
    for key, folder in named:
        if folder is not None and not os.path.isdir(folder):
            raise LintError(f"{relative(config.path or '')}: `{key}` names {relative(folder)}, which is not a folder")
    return config


def parse_toml(path: str, data: bytes) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise LintError(f"{relative(path)} is not UTF-8, which TOML requires") from None
    except (ValueError, RecursionError) as error:
        raise LintError(f"{relative(path)} is not valid TOML: {error}") from None


def _setting(path: str, key: str, value: Any) -> Any:
    try:
        repr(value)
        return _value(path, key, value)
    except ValueError:  # Python refuses to read or print thousands of digits
        raise LintError(f"{relative(path)}: [tool.{TABLE}] `{key}` holds too large a number") from None


def _value(path: str, key: str, value: Any) -> Any:
    where = f"{relative(path)}: [tool.{TABLE}]"
    if key not in KEYS:
        nearest = did_you_mean(key, KEYS)
        hint = f"did you mean `{nearest}`?" if nearest else f"the keys are {listing(KEYS, most=len(KEYS))}"
        raise LintError(f"{where} has no key `{key}`; {hint}")
    expected, is_valid = KEYS[key]
    if not is_valid(value):
        raise LintError(f"{where} `{key}` must be {expected}, not {value!r}")

    def absolute(name: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(path), name))

    if key == "import-roots":
        return tuple(map(absolute, value))
    if key == "approvers":
        names = (str(approver).strip() for approver in value)
        return tuple(int(name) if name.isdecimal() else name.removeprefix("@") for name in names)
    return absolute(value) if KEYS[key] is _PATH else tuple(value) if isinstance(value, list) else value
