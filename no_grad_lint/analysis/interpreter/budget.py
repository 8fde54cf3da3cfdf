"""The steps that the analysis of one file may take, which is what bounds its time.

All work whose amount depends on the program is charged here: evaluating it, loading its modules, and walking over its
values. A step stands for about as much as evaluating one variable.

The smaller limits of `State.steps_left` only cut one call or one test short, and that takes work too. This one ends the
analysis.
"""

from __future__ import annotations

import string
from functools import lru_cache

STEPS_PER_FILE = 8_000_000
_STEPS_PER_TOKEN = 10
_PUNCTUATION = string.punctuation.replace("_", "").encode()


class OutOfSteps(Exception):
    """The file has used up its steps."""


class Budget:
    """The steps that are left. Where speed matters, subtract from `left`: the next call to `charge` looks at it."""

    __slots__ = ("left",)

    def __init__(self) -> None:
        self.left = STEPS_PER_FILE

    def charge(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfSteps

    def refill(self) -> None:
        self.left = STEPS_PER_FILE


@lru_cache(maxsize=64)
def steps_to_parse(data: bytes) -> int:
    """Return the steps for parsing all of a module, by a rough count of its tokens.

    Less is really parsed, but how much depends on what earlier files have left in the caches, and no answer may.
    """
    punctuation = len(data) - len(data.translate(None, _PUNCTUATION))
    return _STEPS_PER_TOKEN * (len(data.split()) + punctuation)


# There is one for the process, which analyzes one file at a time, because values are walked far from any machine.
BUDGET = Budget()
