"""Renders an audit as blocks, for the `text` and `markdown` formats. What needs attention comes first."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.kernels import BackendKernels
from no_grad_lint.audit.output.phrases import (
    OPT_OUT_PHRASES,
    STATUS_PHRASES,
    advise_on_whitelist,
    backend_names,
    describe_totals,
    listed_entries,
    missing_definitions,
)
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.check.output.phrases import whitelist_lines
from no_grad_lint.evidence.coverage import InputCoverage
from no_grad_lint.evidence.matrix import OpMatrix, state_of
from no_grad_lint.evidence.strength import LOOSE_TOLERANCE
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.facts import FunctionCheck, UnguardedOutput
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.report.blocks import Block, Heading, Line, Prose, Styled, Table
from no_grad_lint.report.phrases import NO_DEFINITIONS, describe_places, place
from no_grad_lint.source.files import relative

_Item = TypeVar("_Item")

_MAX_ROWS = 10  # in a section of the default view
_INPUTS_WIDTH = 20  # so that a matrix fits in 100 columns
_BLANK_LINE: Line = []
_ORDER_NAMES = {1: "first", 2: "second", 3: "third"}
_STATUS_STYLES = {
    "not-run": "bold red",
    "hides-gradient": "bold red",
    "unused": "yellow",
    "no-effect": "yellow",
    "unknown": "yellow",
}
_CELL_STYLES = {"checked": "green", "partly-checked": "yellow", "never-checked": "bold red", "unknown": "yellow"}


def render_audit(result: AuditResult, *, everything: bool, with_calls: bool) -> Iterator[Block]:
    """Yield the report. Long lists are cut short, unless `everything` or `with_calls` is set.

    `with_calls` is for an audit of named ops, and adds the calls behind each cell.
    """
    if not result.files_seen:
        yield ["Nothing to audit: no Python files found."]
        return
    sections = _Sections(result, is_full=everything or with_calls, with_calls=with_calls)
    for section in (
        sections.missing_definitions,
        sections.unguarded_outputs,
        sections.ops_not_run,
        sections.problems,
        sections.whitelist_entries,
        sections.unchecked_inputs,
        sections.unchecked_kernels,
        sections.matrices,
        sections.never_run,
        sections.loose_tolerances,
        sections.probe_candidates,
        sections.opt_outs,
        sections.higher_order,
    ):
        blocks = list(section())
        if blocks:
            yield from blocks
            yield _BLANK_LINE
    yield from sections.summary()


class _Sections:
    """The sections of the report. Each public method yields one, or nothing if it would be empty."""

    def __init__(self, result: AuditResult, *, is_full: bool, with_calls: bool) -> None:
        self._result = result
        self._is_full = is_full
        self._with_calls = with_calls
        self._backend_names = backend_names(result)

    def missing_definitions(self) -> Iterator[Block]:
        if sentences := missing_definitions(self._result):
            yield Heading(NO_DEFINITIONS)
            yield from map(Prose, sentences)

    def unguarded_outputs(self) -> Iterator[Block]:
        kernels: defaultdict[tuple[str, str], list[UnguardedOutput]] = defaultdict(list)
        for output in self._result.unguarded_outputs:
            kernels[output.backend, output.kernel].append(output)
        if not kernels:
            return
        yield Heading(f"Gradient kernels that break when an input is frozen: {len(kernels):,}")
        yield Prose("Each uses an output that is then null. Run `check` on its file for the guard to add (NG011).")
        if self._is_full:
            rows = []
            for (backend, kernel), outputs in kernels.items():
                inputs = dict.fromkeys(name for output in outputs for name in output.frozen)
                rows.append([backend, kernel, ", ".join(inputs), verbatim(place(outputs[0].span))])
            yield Table(["backend", "kernel", "inputs", "at"], rows)
            return
        names: defaultdict[str, list[str]] = defaultdict(list)
        for backend, kernel in kernels:
            names[backend].append(kernel)
        rows = [[backend, str(len(own)), self._list_names(own, most=5)] for backend, own in names.items()]
        yield Table(["backend", "number", "kernels"], rows)

    def ops_not_run(self) -> Iterator[Block]:
        ops = self._result.ops_not_run
        if not ops:
            return
        op_types = {op.op_type for op in ops}
        yield Heading(f"Gradient tests that do not run or do not count: {count(len(op_types), 'op')}")
        yield Prose("Each has calls to `check_grad` in the folder named, but not one of them tests its kernel.")
        rows = []
        for op in self._shown(ops):
            cause = f"{op.cause.text} ({verbatim(place(op.cause.span))})"
            if op.is_compared_by_hand:
                cause += "; it is only compared by hand"
            rows.append([op.op_type, self._backend_name(op.backend), str(len(op.calls)), cause])
        yield Table(["op", "in", "calls", "why"], rows)
        yield from self._note_on_omitted(ops)

    def problems(self) -> Iterator[Block]:
        problems = self._result.problems
        if not problems:
            return
        yield Heading(f"Not fully analyzed: {count(len(problems), 'place')}")
        for problem in self._shown(problems):
            yield Prose(f"{verbatim(place(problem.span))}: {problem.text}")
        yield from self._note_on_omitted(problems)

    def whitelist_entries(self) -> Iterator[Block]:
        for whitelist in self._result.whitelists:
            with_unused = self._with_calls or not whitelist.is_bundled  # The user cannot edit the bundled one.
            if entries := listed_entries(self._result, whitelist, with_unused=with_unused):
                yield from self._entries_of(whitelist, entries)

    def _entries_of(self, whitelist: Whitelist, entries: list[EntryAudit]) -> Iterator[Block]:
        """Yield the section on one whitelist: a table of its entries, and advice on those that can go."""
        amount = count(len(entries), "entry", "entries")
        if whitelist.is_bundled:
            amount += " in use"
        yield Heading(f"Whitelist: {amount} in {verbatim(whitelist.shown_path)}")
        yield _table_by_entry(entries) if self._is_full else self._table_by_status(entries)
        yield from map(Prose, advise_on_whitelist(self._result, entries))

    def _table_by_status(self, entries: list[EntryAudit]) -> Table:
        """Return a table in which the entries with the same status and next step share a row."""
        groups: defaultdict[tuple[Styled, str], list[str]] = defaultdict(list)
        for entry in entries:
            groups[_styled_status(entry), entry.next_step].append(entry.op_type)
        rows = [[status, next_step, self._list_names(ops, most=12)] for (status, next_step), ops in groups.items()]
        return Table(["status", "next step", "ops"], rows)

    def unchecked_inputs(self) -> Iterator[Block]:
        matrices = [
            matrix for matrix in self._result.matrices if matrix.unchecked_inputs or matrix.partly_checked_inputs
        ]
        if not matrices or self._with_calls:
            return
        yield Heading(f"Inputs that no running check covers: {count(len(matrices), 'op')}")

        # An op that has gradient tests and misses an input is likelier an oversight than one that has none.
        with_checks = [matrix for matrix in matrices if matrix.has_checks]
        if with_checks:
            rows = [self._unchecked_row(matrix) for matrix in self._shown(with_checks)]
            yield Table(["op", "not covered", "tested in"], rows)
            if len(rows) < len(with_checks):
                yield Prose(f"And {count(len(with_checks) - len(rows), 'more op')} with a `check_grad`.")
        without_checks = [matrix.op_type for matrix in matrices if not matrix.has_checks]
        if without_checks:
            yield Prose(f"No `check_grad` at all: {self._list_names(without_checks, most=10)}.")

    def _unchecked_row(self, matrix: OpMatrix) -> Line:
        inputs = matrix.unchecked_inputs + [f"part of {name}" for name in matrix.partly_checked_inputs]
        backends = map(self._backend_name, matrix.backends)
        return [matrix.op_type, ", ".join(inputs), ", ".join(backends)]

    def unchecked_kernels(self) -> Iterator[Block]:
        backends = [kernels for kernels in self._result.kernels if kernels.unchecked]
        if not backends:
            return
        total = sum(len(kernels.unchecked) for kernels in backends)
        yield Heading(f"Gradient kernels that no test of their backend checks: {total:,}")
        if self._is_full:
            rows = [
                [kernels.backend, coverage.kernel.name, coverage.description]
                for kernels in backends
                for coverage in kernels.unchecked
            ]
            yield Table(["backend", "kernel", "why"], rows)
        else:
            yield Table(["backend", "unchecked", "kernels"], list(map(self._kernels_row, backends)))
        if borrowers := [kernels.backend for kernels in backends if kernels.borrows_tests]:
            yield Prose(
                f"CI also runs Paddle's tests for {listing(borrowers)}, which may check more than their names tell."
            )

    def _kernels_row(self, kernels: BackendKernels) -> Line:
        first_order_first = sorted(kernels.unchecked, key=lambda coverage: coverage.kernel.order)
        names = [coverage.kernel.name for coverage in first_order_first]
        return [kernels.backend, f"{len(names)} of {kernels.total}", self._list_names(names, most=5)]

    def matrices(self) -> Iterator[Block]:
        matrices = [matrix for matrix in self._result.matrices if matrix.cells]
        if len(matrices) > _MAX_ROWS and not self._is_full:
            return
        for index, matrix in enumerate(matrices):
            if index > 0:
                yield _BLANK_LINE
            yield Heading(f"Op {matrix.op_type}")
            yield self._matrix_table(matrix)
            if self._with_calls:
                yield from self._calls_of_cells(matrix)

    def _matrix_table(self, matrix: OpMatrix) -> Table:
        """Return a table that grows downwards, since an op may have a dozen backends. Like inputs share a row."""
        rows: list[Line] = []
        for backend in sorted(matrix.backends, key=self._backend_name):
            inputs: defaultdict[tuple[Styled, str], list[str]] = defaultdict(list)
            for name, row in matrix.cells.items():
                if backend in row:
                    inputs[_styled_state(row[backend]), _describe_best_check(row[backend])].append(name)
            label = self._backend_name(backend)
            for (state, best_check), names in inputs.items():
                for line in textwrap.wrap(", ".join(names), _INPUTS_WIDTH, break_long_words=False):
                    rows.append([label, line, state, best_check])
                    label = ""
        return Table(["backend", "inputs", "status", "best check"], rows)

    def _calls_of_cells(self, matrix: OpMatrix) -> Iterator[Block]:
        """Yield, for each cell of a matrix, the places at which its input is checked and excluded."""
        for name, row in matrix.cells.items():
            for backend, cell in row.items():
                subject = f"{code_span(name)} in {self._backend_name(backend)}"
                if best := cell.best:
                    verb = "compared by hand" if cell.is_only_by_hand else "checked"
                    yield Prose(f"{subject} is {verb} at {describe_places(check.span for check in cell.counting)}")
                    for condition in best.strength.conditions:
                        yield Prose(
                            f"Its best check has a condition: {condition.text} ({verbatim(place(condition.span))})"
                        )
                if cell.unchecked_parts:
                    yield Prose(f"{subject} is not checked in its parts {quoted(cell.unchecked_parts)}")
                if cell.excluded_at:
                    yield Prose(f"{subject} is excluded at {describe_places(cell.excluded_at)}")

    def never_run(self) -> Iterator[Block]:
        groups = self._result.never_run
        if not groups:
            return
        calls = {span for group in groups for span in group.calls}
        yield Heading(f"Checks that do not count: {count(len(calls), 'call')}, for {count(len(groups), 'reason')}")
        largest_first = sorted(groups, key=lambda group: -len(group.calls))
        for group in self._shown(largest_first):
            extent = count(len(group.calls), "call")
            if group.op_types:
                extent += f" of {listing(group.op_types, most=3)}"
            if group.classes:
                extent += f", in {listing(group.classes, most=2)}"
            yield Prose(f"{verbatim(place(group.cause.span))}: {group.cause.text} ({extent})")
        yield from self._note_on_omitted(groups)

    def loose_tolerances(self) -> Iterator[Block]:
        tolerances = self._result.loose_tolerances
        if not tolerances:
            return
        calls = {loose.span for loose in tolerances}
        yield Heading(f"Tolerances of {LOOSE_TOLERANCE} or more: {count(len(calls), 'call')}")
        rows = []
        for loose in self._shown(tolerances):
            where = verbatim(place(loose.span)) + (f", but {loose.condition.text}" if loose.condition else "")
            rows.append([f"{loose.tolerance:g}", loose.op_type or "unknown", loose.dtype or "unknown", where])
        yield Table(["tolerance", "op", "dtype", "where"], rows)
        yield from self._note_on_omitted(tolerances)

    def probe_candidates(self) -> Iterator[Block]:
        ops = [matrix.op_type for matrix in self._result.matrices if matrix.is_probe_candidate]
        if not ops:
            return
        yield Heading(f"Never run with an input excluded: {count(len(ops), 'op')} to try with `no-grad-lint probe`")
        yield Prose(self._list_names(ops, most=20))

    def opt_outs(self) -> Iterator[Block]:
        opt_outs = self._result.opt_outs
        if not opt_outs:
            return
        yield Heading(f"Gradient checks opted out of: {len(opt_outs):,}")
        counts_by_kind = Counter(opt_out.kind for opt_out in opt_outs)
        rows = [[OPT_OUT_PHRASES[kind], str(times)] for kind, times in counts_by_kind.most_common()]
        yield Table(["how", "times"], rows)
        if not self._is_full:
            return
        for opt_out in opt_outs:
            text = f"{verbatim(place(opt_out.span))}: {OPT_OUT_PHRASES[opt_out.kind]} in {opt_out.owner}"
            if opt_out.op_types:
                text += f" ({listing(opt_out.op_types)})"
            yield Prose(text)

    def higher_order(self) -> Iterator[Block]:
        checks = self._result.higher_order
        if not checks:
            return
        checks_by_api: defaultdict[str, list[FunctionCheck]] = defaultdict(list)
        for check in checks:
            checks_by_api[check.api or "unknown"].append(check)
        order_by_call = {check.span: check.order for check in checks}
        yield Heading(
            f"Higher-order checks: {count(len(order_by_call), 'call')} to `gradient_checker` or `assert_gradients`"
        )

        if not self._is_full:
            counts_by_order = sorted(Counter(order_by_call.values()).items())
            orders = listing(f"{times} of {_ORDER_NAMES[order]} order" for order, times in counts_by_order)
            known_apis = checks_by_api.keys() - {"unknown"}
            yield Prose(f"{orders}, on {count(len(known_apis), 'API')}.")
            return

        rows = []
        for api in sorted(checks_by_api):
            cells = [_describe_order(checks_by_api[api], order) for order in _ORDER_NAMES]
            rows.append([api, *cells])
        yield Table(["API", *_ORDER_NAMES.values()], rows)
        listed_checks = checks if self._with_calls else checks_by_api["unknown"]
        for check in listed_checks:
            api = check.api or "an API that could not be traced"
            yield Prose(f"{verbatim(place(check.span))}: {check.function} on {api}")

    def summary(self) -> Iterator[Line]:
        result = self._result
        yield [(describe_totals(result), "bold")]
        if result.definition_folders:
            yield [f"Op definitions: {listing(map(relative, result.definition_folders))}"]
        for line in whitelist_lines(result.whitelists):
            yield [line]
        if not self._is_full:
            yield ["`--format html` shows everything on one page, and `--op NAME` the calls behind one op."]

    def _backend_name(self, folder: str) -> str:
        return self._backend_names[folder]

    def _shown(self, items: Sequence[_Item]) -> Sequence[_Item]:
        """Return the first few items, or all of them in the full view."""
        if self._is_full:
            return items
        return items[:_MAX_ROWS]

    def _note_on_omitted(self, items: Sequence[object]) -> Iterator[Block]:
        """Yield a line that says how many items `_shown` leaves out, if it leaves out any."""
        left_out = len(items) - len(self._shown(items))
        if left_out:
            yield Prose(f"And {left_out:,} more.")

    def _list_names(self, names: list[str], *, most: int) -> str:
        """Join names into a phrase, which is cut short at `most` except in the full view."""
        if self._is_full:
            most = len(names)
        return listing(names, most=most)


def _table_by_entry(entries: list[EntryAudit]) -> Table:
    rows: list[Line] = []
    for entry in entries:
        kind = "permanent" if entry.whitelist.lists[entry.op_type] == PERMANENT_LIST else "temporary"
        rows.append([entry.op_type, kind, _styled_status(entry), entry.next_step, entry.evidence.describe()])
    return Table(["op", "list", "status", "next step", "evidence"], rows)


def _styled_status(entry: EntryAudit) -> Styled:
    status = entry.evidence.status
    return STATUS_PHRASES[status], _STATUS_STYLES.get(status, "green")


def _styled_state(cell: InputCoverage) -> Styled:
    text = state_of(cell).replace("-", " ")
    if cell.excluded_at:
        text += ", excluded"
    return text, _CELL_STYLES.get(state_of(cell), "dim")


def _describe_best_check(cell: InputCoverage) -> str:
    """Return the dtype and the tolerance of a cell's best check, and what it needs to run other than the CPU."""
    if cell.best is None:
        return ""
    best = cell.best.strength
    tolerance = "unknown" if best.tolerance is None else f"{best.tolerance:g}"
    details = ["by hand"] if best.is_by_hand else [best.dtype or "unknown", tolerance]
    if "cpu" not in best.devices:
        details.append("/".join(best.devices))
    if best.conditions:
        details.append("conditional")
    return ", ".join(details)


def _describe_order(checks: list[FunctionCheck], order: int) -> str:
    """Return a table cell with the number of checks of one derivative order, and the inputs that they cover."""
    checks_of_order = [check for check in checks if check.order == order]
    if not checks_of_order:
        return "-"
    inputs: set[str] = set()
    for check in checks_of_order:
        inputs.update(check.inputs or ["unknown"])
    return f"{len(checks_of_order)} ({', '.join(sorted(inputs))})"
