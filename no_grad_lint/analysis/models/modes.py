"""Models the flags by which a check also compares in another execution mode, such as `check_pir`."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.values import Class, Function, Value
from no_grad_lint.paddle import harness

ModeDefaults = dict[str, Value]  # the flags that a check method takes, each with its default


def mode_defaults(cls: Class) -> dict[str, ModeDefaults]:
    """Read the flags of each check method from the source of a harness class, before models replace the methods."""
    defaults = {}
    for name in harness.CHECKS:
        method = cls.data.get(name)
        if type(method) is Function:
            defaults[name] = _flags_of(method)
    return defaults


def _flags_of(method: Function) -> ModeDefaults:
    """Return the flags that a method names. With `**kwargs` it is taken to have Paddle's other flags too."""
    flags: ModeDefaults = {}
    for flag, usual_default in harness.MODE_FLAGS.items():
        if flag in method.defaults:
            flags[flag] = method.defaults[flag]
        elif method.code.signature.double_star:
            flags[flag] = usual_default
    return flags
