"""Handles state that leaks from one test to another.

The order of tests is not fixed, so what one of them writes is unknown to the others.
"""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.escape import holders_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.state import Writes, are_alike
from no_grad_lint.analysis.interpreter.values import ABSENT, Cells, Class, Either, Unknown, may_be_absent


def leaks_among(writes: Writes, created_before: int) -> Writes:
    """Return the writes that change an object older than `created_before`. They must have been undone already."""
    leaks: Writes = {}
    for slot, (cells, new) in writes.items():
        if cells.created_at < created_before:
            old = cells.data.get(slot[1], ABSENT)
            if old is not new and not are_alike(old, new):
                leaks[slot] = cells, new
    return leaks


def make_unknown(vm: Machine, leaks: Writes) -> None:
    """Make unknown each cell that another test may or may not have written by the time that this one runs."""
    BUDGET.charge(4 * len(leaks))
    for (_, key), (cells, new) in leaks.items():
        old = cells.data.get(key, ABSENT)
        unknown = Unknown("state that tests share, and so on their order", old, new)
        if may_be_absent(old) or may_be_absent(new):
            vm.write(cells, key, Either(unknown, unknown.derive(), ABSENT))
        else:
            vm.write(cells, key, unknown)


class SharedWrites:
    """The writes of several suites, arranged by which other suites can see them.

    `holders` has each suite's class or module, and `written` has its leaks. A suite is known by its index in both.
    """

    def __init__(self, holders: list[Cells], written: list[Writes]) -> None:
        self._written = written
        # By the class written to, and then by the writer. None stands for all objects outside the writer's own MRO.
        self._by_class: dict[Cells | None, dict[int, Writes]] = {}
        for writer, writes in enumerate(written):
            for slot, (cells, value) in writes.items():
                is_in_writers_mro = type(cells) is Class and cells in holders_of(holders[writer])
                target = cells if is_in_writers_mro else None
                by_writer = self._by_class.setdefault(target, {})
                by_writer.setdefault(writer, {})[slot] = cells, value

    def visible_to(self, holder: Cells, index: int) -> Writes:
        """Return the writes of the other suites that the suite at `index`, whose class or module is `holder`, can see.

        An attribute that a class sets on itself hides what others write under that name to its bases.
        """
        hidden = {key for (_, key), (cells, _) in self._written[index].items() if cells is holder}
        classes = holder.mro if type(holder) is Class else self._by_class
        visible: Writes = {}
        for target in (None, *classes):
            for writer, writes in self._by_class.get(target, {}).items():
                if writer == index:
                    continue
                BUDGET.charge(len(writes) // 2)
                for slot, write in writes.items():
                    if target is None or slot[1] not in hidden:
                        visible[slot] = write
        return visible
