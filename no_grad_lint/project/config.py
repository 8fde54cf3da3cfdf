"""Reads and validates the `[tool.no-grad-lint]` table of a `pyproject.toml`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import did_you_mean, listing
from no_grad_lint.project.decoding import decode_utf8, mentions
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.source.text import Unreadable

TABLE = "no-grad-lint"
GATES = ("coverage", "whitelists")


@dataclass(frozen=True, slots=True)
class Config:
    """A project's settings. Paths are absolute, except that `exclude` is relative to the folder of `path`."""

    path: str | None = None  # the file that they come from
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
    disable_lists: tuple[str, ...] = ()

    @property
    def harness_class_names(self) -> tuple[str, ...]:
        """Return the names of the `harness-classes`, without the modules that the config may give with them."""
        return tuple(name.rpartition(".")[2] for name in self.harness_classes)


class _ValueType(NamedTuple):
    """The values that a key accepts."""

    description: str  # ends the sentence "`key` must be ..."
    accepts: Callable[[Any], bool]


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _is_list_of(value: Any, *types: type) -> bool:
    """Tell whether a value is a list whose items have exactly these types. An empty string is no valid item."""
    return isinstance(value, list) and all(type(item) in types and item != "" for item in value)


def _is_list_of_gates(value: Any) -> bool:
    return isinstance(value, list) and all(item in GATES for item in value)


_PATH = _ValueType("a path", _is_path)
_STRINGS = _ValueType("a list of strings", lambda value: _is_list_of(value, str))
_BOOLEAN = _ValueType("true or false", lambda value: isinstance(value, bool))
KEYS = {
    "whitelist": _PATH,
    "approvers": _ValueType("a list of GitHub logins or numeric ids", lambda value: _is_list_of(value, str, int)),
    "required-approvals": _ValueType("a whole number from 1 up", lambda value: type(value) is int and value > 0),
    "gate": _ValueType('a list of "coverage" and "whitelists"', _is_list_of_gates),
    "close-need-to-fix": _BOOLEAN,
    "exclude": _STRINGS,
    "import-roots": _STRINGS,
    "select": _STRINGS,
    "ignore": _STRINGS,
    "strict": _BOOLEAN,
    "exempt-bfloat16": _BOOLEAN,
    "harness-classes": _STRINGS,
    "op-definitions": _PATH,
    "disable-lists": _STRINGS,
}


def read_config(path: str, files: FileSystem, *, required: bool) -> Config | None:
    """Read the config in a TOML file. If the file has no table for this tool, return None, or raise if `required`."""
    try:
        data = files.read(path)
    except Unreadable as error:
        raise LintError(f"cannot read the config {relative(path)}: {error}") from None
    # A file that does not mention this tool is not decoded or parsed, so its faults stop nothing.
    if not required and not mentions(data.replace(b"_", b"-"), TABLE):
        return None
    tools = parse_toml(path, decode_utf8(path, data)).get("tool")
    if not isinstance(tools, dict):
        tools = {}
    if "no_grad_lint" in tools:
        raise LintError(f"{relative(path)}: the table is spelled [tool.{TABLE}], with hyphens")
    if TABLE not in tools and not required:
        return None
    table = tools.get(TABLE)
    if not isinstance(table, dict):
        raise LintError(f"{relative(path)} has no [tool.{TABLE}] table")
    fields = {key.replace("-", "_"): _read_setting(path, key, value) for key, value in table.items()}
    return Config(path, **fields)


def require_paths(config: Config) -> None:
    """Raise `LintError` if a folder or a list that the config names is not on the disk."""
    folders = [("import-roots", folder) for folder in config.import_roots]
    if config.op_definitions is not None:
        folders.append(("op-definitions", config.op_definitions))
    for key, folder in folders:
        if not os.path.isdir(folder):
            raise LintError(f"{relative(config.path or '')}: `{key}` names {relative(folder)}, which is not a folder")
    for path in config.disable_lists:
        if not os.path.isfile(path):
            raise LintError(
                f"{relative(config.path or '')}: `disable-lists` names {relative(path)}, which is not a file"
            )


def parse_toml(path: str, text: str) -> dict[str, Any]:
    """Parse a TOML document, or raise a `LintError` that names `path`."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise LintError(f"{relative(path)} is not valid TOML: {error}") from None


def _read_setting(path: str, key: str, value: Any) -> Any:
    """Validate one key of the table, and return its value as `Config` holds it."""
    try:
        repr(value)  # a number that cannot be printed must fail here, and not in a report
        _validate(path, key, value)
        return _convert(path, key, value)
    except ValueError:  # Python refuses to read or print thousands of digits
        raise LintError(f"{relative(path)}: [tool.{TABLE}] `{key}` holds too large a number") from None


def _validate(path: str, key: str, value: Any) -> None:
    where = f"{relative(path)}: [tool.{TABLE}]"
    if key not in KEYS:
        nearest = did_you_mean(key, KEYS)
        if nearest:
            raise LintError(f"{where} has no key `{key}`; did you mean `{nearest}`?")
        raise LintError(f"{where} has no key `{key}`; the keys are {listing(KEYS, most=len(KEYS))}")
    if not KEYS[key].accepts(value):
        raise LintError(f"{where} `{key}` must be {KEYS[key].description}, not {value!r}")


def _convert(path: str, key: str, value: Any) -> Any:
    """Turn a valid TOML value into that of a `Config` field: paths become absolute, and lists become tuples."""
    if key in ("import-roots", "disable-lists"):
        return tuple(_resolve_path(path, item) for item in value)
    if key == "approvers":
        return tuple(map(_normalize_approver, value))
    if KEYS[key] is _PATH:
        return _resolve_path(path, value)
    if isinstance(value, list):
        return tuple(value)
    return value


def _resolve_path(config_path: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(config_path), path))


def _normalize_approver(approver: str | int) -> str | int:
    """Return a numeric id as an int, even if it was quoted, and a login or a team without its `@`."""
    name = str(approver).strip()
    if name.isdecimal():
        return int(name)
    return name.removeprefix("@")
