"""An audit as blocks, for the `text` and `markdown` formats. What needs attention comes first."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar, get_args

from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.matrix import Cell, OpMatrix
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.check.output.phrases import whitelist_lines
from no_grad_lint.evidence.entries import Status
from no_grad_lint.evidence.strength import LOOSE_TOLERANCE, describe_devices
from no_grad_lint.model.facts import HigherOrderCheck, Span
from no_grad_lint.model.wording import count, listing
from no_grad_lint.report.blocks import Block, Heading, Line, Prose, Styled, Table
from no_grad_lint.report.phrases import place
from no_grad_lint.source.files import relative

_Item = TypeVar("_Item")

_SHORT = 10  # rows or names in a list of the default view
_DODGES = {
    "emptied-test": "a gradient test that does nothing",
    "skip_check_grad_ci": "`skip_check_grad_ci`",
    "no_need_check_grad": "`no_need_check_grad = True`",
    "only_check_prim": "`only_check_prim=True`",
}
_ORDERS = {1: "first", 2: "double", 3: "triple"}
_STATUS_STYLES = {
    "not-run": "bold red",
    "hides-gradient": "bold red",
    "unused": "yellow",
    "no-effect": "yellow",
    "unknown": "yellow",
}
_CELL_STYLES = {"checked": "green", "partly-checked": "yellow", "never-checked": "bold red", "unknown": "yellow"}


def render_audit(result: AuditResult, *, everything: bool, with_calls: bool) -> Iterator[Block]:
    view = _View(result, everything or with_calls, with_calls)
    sections = (
        view.idle_ops,
        view.problems,
        view.entries,
        view.unchecked,
        view.matrices,
        view.never_run,
        view.loose,
        view.candidates,
        view.dodges,
        view.higher_order,
    )
    for section in sections if result.files_seen else ():
        if blocks := list(section()):
            yield from (*blocks, [])
    yield from view.summary()


class _View:
    def __init__(self, result: AuditResult, is_full: bool, with_calls: bool) -> None:
        self._result, self._is_full, self._with_calls = result, is_full, with_calls
        folders = {backend for op in result.ops for backend in op.backends}
        self._top = os.path.commonpath([os.path.dirname(each) for each in folders]) if folders else None

    def _backend(self, folder: str) -> str:
        return relative(folder, self._top)

    def _some(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items if self._is_full else items[:_SHORT]

    def _names(self, names: Iterable[str], most: int = 2 * _SHORT) -> str:
        names = list(names)
        return listing(names, most=len(names) if self._is_full else most)

    def idle_ops(self) -> Iterator[Block]:
        if found := self._result.idle_ops:
            yield Heading(
                f"Gradient tests that do not run or do not count: {count(len({op.op_type for op in found}), 'op')}"
            )
            yield Prose("Each has gradient checks in the folder named, but not one of them tests its kernel.")
            rows = [
                [op.op_type, self._backend(op.backend), str(len(op.calls)), f"{op.cause.text} ({place(op.cause.span)})"]
                for op in self._some(found)
            ]
            yield Table(["op", "in", "calls", "why"], rows)
            yield from self._rest(found)

    def problems(self) -> Iterator[Block]:
        if problems := self._result.problems:
            yield Heading(f"Not fully analyzed: {count(len(problems), 'place')}")
            yield from (Prose(f"{place(each.span)}: {each.text}") for each in self._some(problems))

    def entries(self) -> Iterator[Block]:
        for whitelist in self._result.whitelists:
            entries = [each for each in self._result.entries if each.whitelist is whitelist]
            entries.sort(key=lambda each: get_args(Status).index(each.evidence.status))
            if whitelist.is_bundled and not self._with_calls:  # the rest are Paddle's affair
                entries = [each for each in entries if each.evidence.calls]
            if not entries:
                continue
            amount = count(len(entries), "entry", "entries") + " in use" * whitelist.is_bundled
            yield Heading(f"Whitelist: {amount} in {whitelist.shown_path}")
            if (gap := entries[0].gap) and not whitelist.is_bundled:
                yield Prose(
                    "The paths cover only part of the tests that it governs, so `unused` proves nothing. "
                    + gap.remedy(self._result.files_excluded)
                )
            yield self._entry_table(entries) if self._is_full else self._status_table(entries)
            for each in entries:
                if each.is_duplicate or each.is_on_both_lists:
                    problem = "is on both lists" if each.is_on_both_lists else "is listed more than once"
                    yield Prose(
                        f"`{each.op_type}` {problem}, at line {listing(map(str, dict.fromkeys(each.lines)))}: keep one."
                    )
            if any(each.next_step == "remove it" or each.should_move for each in entries) and not gap:
                yield Prose("`audit --fix` removes what is unused or repeated, and prints the moves as a patch.")

    def _entry_table(self, entries: list[EntryAudit]) -> Table:
        rows: list[Line] = [
            [each.op_type, _status(each), each.list_name, f"{each.evidence.describe()}. Next: {each.next_step}."]
            for each in entries
        ]
        return Table(["op", "status", "list", "evidence"], rows)

    def _status_table(self, entries: list[EntryAudit]) -> Table:
        groups: defaultdict[tuple[Styled, str], list[str]] = defaultdict(list)
        for each in entries:
            groups[_status(each), each.next_step].append(each.op_type)
        return Table(["status", "next step", "ops"], [[*key, self._names(ops, 12)] for key, ops in groups.items()])

    def unchecked(self) -> Iterator[Block]:
        """An op that has gradient tests and misses an input is likelier an oversight than one that has none."""
        ops = [op for op in self._result.ops if op.unchecked_inputs or op.partly_checked_inputs]
        partly, wholly = [op for op in ops if op.has_checks], [op for op in ops if not op.has_checks]
        if ops and not self._with_calls:
            yield Heading(f"Inputs that no running `check_grad` or `grad_check` covers: {count(len(ops), 'op')}")
            yield Prose("A test that compares a gradient by hand is not seen, so look for one before you add a check.")
            if partly:
                rows = [
                    [op.op_type, ", ".join(_unchecked(op)), ", ".join(map(self._backend, op.backends))]
                    for op in self._some(partly)
                ]
                yield Table(["op", "not covered", "tested in"], rows)
                if len(rows) < len(partly):
                    yield Prose(f"And {count(len(partly) - len(rows), 'more op')} with a `check_grad`.")
            if wholly:
                yield Prose(f"No `check_grad` at all: {self._names((op.op_type for op in wholly), _SHORT)}.")

    def matrices(self) -> Iterator[Block]:
        ops = [op for op in self._result.ops if op.cells]
        for index, op in enumerate(ops if self._is_full or len(ops) <= _SHORT else ()):
            yield from [[]] * bool(index)
            yield Heading(f"Op {op.op_type}")
            rows: list[Line] = [
                [name, *(_cell(row.get(each)) for each in op.backends)] for name, row in op.cells.items()
            ]
            yield Table(["input", *map(self._backend, op.backends)], rows)
            if self._with_calls:
                yield from self._calls_behind(op)

    def _calls_behind(self, op: OpMatrix) -> Iterator[Block]:
        for name, row in op.cells.items():
            for backend, cell in row.items():
                for verb, spans in (("checked", cell.checked_at), ("excluded", cell.excluded_at)):
                    if spans:
                        yield Prose(f"`{name}` in {self._backend(backend)} is {verb} at {_places(spans)}")

    def never_run(self) -> Iterator[Block]:
        if found := self._result.never_run:
            spans = {span for each in found for span in each.calls}
            yield Heading(f"Checks that do not count: {count(len(spans), 'call')}, for {count(len(found), 'reason')}")
            for each in self._some(sorted(found, key=lambda each: -len(each.calls))):
                ops = f" of {listing(each.op_types, most=3)}" if each.op_types else ""
                classes = f", in {listing(each.classes, most=2)}" if each.classes else ""
                calls = f"{count(len(each.calls), 'call')}{ops}{classes}"
                yield Prose(f"{place(each.cause.span)}: {each.cause.text} ({calls})")
            yield from self._rest(found)

    def loose(self) -> Iterator[Block]:
        if found := self._result.loose:
            yield Heading(
                f"Tolerances of {LOOSE_TOLERANCE} or more: {count(len({each.span for each in found}), 'call')}"
            )
            rows = [
                [f"{each.tolerance:g}", each.op_type or "unknown", each.dtype or "unknown", place(each.span)]
                for each in self._some(found)
            ]
            yield Table(["tolerance", "op", "dtype", "where"], rows)
            yield from self._rest(found)

    def _rest(self, items: Sequence[object]) -> Iterator[Block]:
        if left_out := len(items) - len(self._some(items)):
            yield Prose(f"And {left_out:,} more.")

    def candidates(self) -> Iterator[Block]:
        if ops := [op.op_type for op in self._result.ops if op.is_probe_candidate]:
            yield Heading(f"Never run with an input excluded: {count(len(ops), 'op')} to try with `no-grad-lint probe`")
            yield Prose(self._names(ops))

    def dodges(self) -> Iterator[Block]:
        if dodges := self._result.dodges:
            yield Heading(f"Gradient checks dodged: {len(dodges):,}")
            yield Table(
                ["how", "times"],
                [[_DODGES[kind], str(times)] for kind, times in Counter(each.kind for each in dodges).most_common()],
            )
            for each in dodges if self._is_full else ():
                yield Prose(
                    f"{place(each.span)}: {_DODGES[each.kind]} in {each.owner}"
                    + (f" ({listing(each.op_types)})" if each.op_types else "")
                )

    def higher_order(self) -> Iterator[Block]:
        checks = self._result.higher_order
        if not checks:
            return
        by_api: defaultdict[str, list[HigherOrderCheck]] = defaultdict(list)
        for check in checks:
            by_api[check.api or "unknown"].append(check)
        calls = {check.span: check.order for check in checks}
        yield Heading(f"Higher-order checks: {count(len(calls), 'call')} to gradient_checker")
        if not self._is_full:
            orders = listing(f"{times} {_ORDERS[order]}" for order, times in sorted(Counter(calls.values()).items()))
            yield Prose(f"{orders}, on {count(len(by_api.keys() - {'unknown'}), 'API')}.")
            return
        rows = [[api, *(_covered(found, order) for order in _ORDERS)] for api, found in sorted(by_api.items())]
        yield Table(["API", *_ORDERS.values()], rows)
        for check in checks if self._with_calls else by_api.get("unknown", ()):
            yield Prose(f"{place(check.span)}: {check.function} on {check.api or 'an API that could not be traced'}")

    def summary(self) -> Iterator[Line]:
        result = self._result
        if not result.files_seen:
            yield ["Nothing to audit: no Python files found."]
            return
        calls = len({(row.path, row.line) for row in result.calls})
        found = f"{count(len(result.ops), 'op')} and {count(calls, 'gradient check')}"
        yield [(f"{found} in {count(result.files_seen, 'file')}.", "bold")]
        source = (
            f"{listing(map(relative, result.definitions))} and dtypes"
            if result.definitions
            else "dtypes alone, as no op definitions were found"
        )
        yield [f"Differentiability: {source}."]
        yield from ([line] for line in whitelist_lines(result.whitelists))
        if not self._is_full:
            yield ["`--all` shows everything, and `--op NAME` the calls behind one op."]


def _status(entry: EntryAudit) -> Styled:
    return entry.evidence.status, _STATUS_STYLES.get(entry.evidence.status, "green")


def _unchecked(op: OpMatrix) -> list[str]:
    return [*op.unchecked_inputs, *(f"part of {name}" for name in op.partly_checked_inputs)]


def _cell(cell: Cell | None) -> Styled:
    if cell is None:
        return "-", "dim"
    text = cell.state.replace("-", " ") + ", excluded" * bool(cell.excluded_at)
    if best := cell.best:
        tolerance = "unknown tolerance" if best.tolerance is None else f"{best.tolerance:g}"
        details = [best.dtype or "unknown dtype", tolerance]
        details += [] if "cpu" in best.devices else [f"on {describe_devices(best.devices)}"]
        missing = f"; not {listing(cell.unchecked_parts, 'or', most=3)}" if cell.unchecked_parts else ""
        text += f" ({', '.join(details)}{missing})"
    return text, _CELL_STYLES.get(cell.state, "dim")


def _places(spans: Iterable[Span]) -> str:
    lines: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for span in sorted(spans):
        lines[relative(span.path)][str(span.line)] = None
    return "; ".join(f"{path}:{', '.join(numbers)}" for path, numbers in lines.items())


def _covered(checks: list[HigherOrderCheck], order: int) -> str:
    """The number of calls of one order, and the inputs that they cover."""
    chosen = [check for check in checks if check.order == order]
    inputs = sorted({name for check in chosen for name in check.inputs or ("unknown",)})
    return f"{len(chosen)} ({', '.join(inputs)})" if chosen else "-"
