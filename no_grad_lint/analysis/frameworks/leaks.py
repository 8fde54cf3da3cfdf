"""State that tests share. Their order is not fixed, so what one of them writes is unknown to the others."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.escape import holders_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.state import Writes, are_alike
from no_grad_lint.analysis.interpreter.values import ABSENT, Cells, Class, Either, Unknown, may_be_absent


def changes(writes: Writes, born_before: int) -> Writes:
    """Those of the writes, now undone, that would change something older."""
    return {
        slot: (cells, new)
        for slot, (cells, new) in writes.items()
        if cells.born < born_before and (old := cells.data.get(slot[1], ABSENT)) is not new and not are_alike(old, new)
    }


def leave_unknown(vm: Machine, writes: Writes) -> None:
    for (_, key), (cells, new) in writes.items():
        old = cells.data.get(key, ABSENT)
        why = Unknown("state that tests share, and so on their order", old, new)
        vm.write(cells, key, Either(why, why.another(), ABSENT) if may_be_absent(old) or may_be_absent(new) else why)


class SharedWrites:
    """What several suites have written, each known by its index."""

    def __init__(self, holders: list[Cells], written: list[Writes]) -> None:
        self._written = written
        self._by_class: dict[Cells | None, dict[int, Writes]] = {}  # None for all but the writer's own classes
        for index, writes in enumerate(written):
            for slot, (cells, value) in writes.items():
                is_own = type(cells) is Class and cells in holders_of(holders[index])
                writers = self._by_class.setdefault(cells if is_own else None, {})
                writers.setdefault(index, {})[slot] = cells, value

    def visible_to(self, holder: Cells, index: int) -> Writes:
        """Those of the others. A class does not see on its bases what it sets on itself."""
        own = {key for (_, key), (cells, _) in self._written[index].items() if cells is holder}
        return {
            slot: write
            for target in (None, *(holder.mro if type(holder) is Class else self._by_class))
            for writer, writes in self._by_class.get(target, {}).items()
            if writer != index
            for slot, write in writes.items()
            if target is None or slot[1] not in own
        }
