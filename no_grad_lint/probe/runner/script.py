"""Runs a script of `--repro`, to see how it ends."""

from __future__ import annotations

import importlib
import runpy
from dataclasses import replace

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.outcomes import Outcome


def run_script(text: str) -> Outcome:
    with open("script.py", "w", encoding="utf-8") as script:
        script.write(text)
    importlib.import_module("paddle").set_flags({"FLAGS_call_stack_level": 2})
    try:
        runpy.run_path("script.py", run_name="__main__")
    except AssertionError as error:
        return replace(diagnosis.of_error(error), verdict="wrong-gradient")
    except Exception as error:
        return diagnosis.of_error(error)
    return Outcome("ok")
