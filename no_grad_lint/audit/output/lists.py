"""The lists on the audit's page. Each says what to do, and each of its items leads to a place in the source."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.output.grid import BY_HAND, LOOSE, NOT_RUN, OFF_DEVICE, PARTLY, UNCHECKED, level_of
from no_grad_lint.audit.output.phrases import STATUS_PHRASES, advise_on_whitelist, backend_names, listed_entries
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.audit.weak_checks import OpNotRun
from no_grad_lint.evidence.entries import EntryEvidence
from no_grad_lint.evidence.strength import LOOSE_TOLERANCE
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.facts import Span, UnguardedOutput
from no_grad_lint.model.wording import listing
from no_grad_lint.report.page_parts import COLUMN, LEVEL, Case, Grid, Item, ItemList, cases_of, page_id
from no_grad_lint.report.phrases import command_line, path_argument, some_places

_UNCOVERED = (NOT_RUN, UNCHECKED, PARTLY)
_LEFT_WITHOUT_TESTS = (NOT_RUN.name, BY_HAND.name)
_LEVELS_OF_KERNELS = {"not-run": NOT_RUN, "other-device": OFF_DEVICE}  # any other is unchecked


class Lists:
    def __init__(self, result: AuditResult, grid: Grid) -> None:
        self._result = result
        self._grid = grid
        self._names = backend_names(result)
        self._cases: defaultdict[tuple[str | None, str], list[Case]] = defaultdict(list)  # by op and column
        for row in grid.rows:
            for column, cell in row.cells.items():
                self._cases[row.names[0], column] += cell.cases

    def unguarded_outputs(self) -> ItemList:
        kernels: defaultdict[tuple[str, str], list[UnguardedOutput]] = defaultdict(list)
        for output in self._result.unguarded_outputs:
            kernels[output.kernel, output.backend].append(output)
        items = []
        for (kernel, backend), outputs in kernels.items():
            inputs = ", ".join(dict.fromkeys(name for output in outputs for name in output.frozen))
            cells = [kernel, backend, inputs, some_places(output.span for output in outputs)]
            cases = [{COLUMN: column} for column in self._columns_of_family(outputs[0].family)]
            items.append(Item((kernel, outputs[0].op_type), cells, cases))
        title = "Gradient kernels that break when an input is frozen"
        advice = "Each uses an output that is then null. Run `no-grad-lint check` on its file for the guard to add."
        return ItemList("unguarded", title, advice, ["Kernel", "Backend", "Frozen inputs", "At"], items)

    def ops_not_run(self) -> ItemList:
        """Beside the ops of which no `check_grad` counts, it has all those that the grid says so of for an input."""
        ops = {(op.op_type, op.backend): op for op in self._result.ops_not_run}
        for matrix in self._result.matrices:
            for folder, cell in (pair for row in matrix.cells.values() for pair in row.items()):
                if cell.obstacle and level_of(cell) == NOT_RUN:
                    calls = tuple(check.span for check in cell.checks)
                    ops.setdefault((matrix.op_type, folder), OpNotRun(matrix.op_type, folder, cell.obstacle, calls))
        items = []
        for op in ops.values():
            why = f"{op.cause.text} ({some_places([op.cause.span])})"
            if op.is_compared_by_hand:
                why += "; it is only compared by hand"
            column = self._names[op.backend]
            cells = [verbatim(op.op_type), column, why, some_places(op.calls)]
            cases = [case for case in self._cases_in(op.op_type, [op.backend]) if case[LEVEL] in _LEFT_WITHOUT_TESTS]
            items.append(Item((op.op_type,), cells, cases or [{COLUMN: column}]))
        advice = "These checks are written, but do not test the backend's kernel. Remove the cause."
        headings = ["Op", "Backend", "Why", "Calls"]
        return ItemList("not-run", "Ops whose gradient tests do not run", advice, headings, items)

    def hiding_entries(self) -> ItemList:
        entries = [entry for entry in self._result.entries if entry.evidence.status == "hides-gradient"]
        items = []
        for entry in entries:
            evidence = entry.evidence
            folders = _folders_concerned(evidence)
            calls = [span for span in evidence.calls if os.path.dirname(span.path) in folders] or evidence.calls
            cells = [verbatim(entry.op_type), evidence.describe(), entry.next_step, some_places(calls)]
            items.append(Item((entry.op_type,), cells, cases_of(self._columns_in(folders), UNCHECKED)))
        headings = ["Op", "Evidence", "Next step", "Calls with a set"]
        return ItemList("hiding", "Whitelist entries that hide a gradient", "", headings, items)

    def unchecked_inputs(self) -> ItemList:
        """An input that one backend checks is listed once the reader chooses only backends that do not."""
        folders = {name: folder for folder, name in self._names.items()}
        items = []
        for row in self._grid.rows:
            op_type, name = row.names
            if columns := [column for column, cell in row.cells.items() if cell.level in _UNCOVERED]:
                tests = (span for column in columns for span in self._result.tests.get((op_type, folders[column]), ()))
                cells = [verbatim(op_type), verbatim(name), ", ".join(columns), some_places(tests)]
                items.append(Item(row.names, cells, row=row.id))
        advice = "Add the input to a `check_grad` that runs, in one of these tests."
        headings = ["Op", "Input", "Unchecked in", "Tests"]
        return ItemList("unchecked", "Inputs that nothing checks", advice, headings, items, _UNCOVERED)

    def unchecked_kernels(self) -> ItemList:
        items = []
        for backend in sorted(self._result.kernels, key=lambda backend: (backend.borrows_tests, -backend.total)):
            for coverage in backend.unchecked:
                kernel = coverage.kernel
                why = coverage.description + (f" ({some_places([coverage.check])})" if coverage.check else "")
                level = _LEVELS_OF_KERNELS.get(coverage.status, UNCHECKED)
                cases = cases_of(self._columns_of_family(kernel.family.name), level)
                cells = [kernel.name, backend.backend, why, some_places([kernel.span])]
                items.append(Item((kernel.name, coverage.op_type), cells, cases))
        advice = "Give each a gradient test that runs on its backend."
        if borrowers := [backend.backend for backend in self._result.kernels if backend.borrows_tests]:
            advice += f" CI also runs Paddle's tests for {listing(borrowers)}, which may check more than we can tell."
        headings = ["Kernel", "Backend", "Why", "Registered at"]
        return ItemList("kernels", "Gradient kernels that nothing checks", advice, headings, items)

    def whitelists(self) -> Iterator[ItemList]:
        for whitelist in self._result.whitelists:
            if entries := listed_entries(self._result, whitelist, with_unused=not whitelist.is_bundled):
                advice = " ".join(advise_on_whitelist(self._result, entries))
                headings = ["Op", "Status", "Next step", "Evidence", "At"]
                title = f"Entries of {verbatim(whitelist.shown_path)}"
                items = list(map(self._entry_item, entries))
                yield ItemList(page_id("whitelist", whitelist.shown_path), title, advice, headings, items)

    def _entry_item(self, entry: EntryAudit) -> Item:
        evidence = entry.evidence
        listed = [] if entry.whitelist.is_bundled else [Span(entry.whitelist.path, line) for line in entry.lines]
        status = f"{STATUS_PHRASES[evidence.status]}; on {entry.list_name}"
        places = "; ".join(filter(None, [some_places(listed), some_places(evidence.calls)]))
        cells = [verbatim(entry.op_type), status, entry.next_step, evidence.describe(), places]
        return Item((entry.op_type,), cells, self._cases_in(entry.op_type, _folders_concerned(evidence)))

    def problems(self) -> ItemList:
        items = []
        for problem in self._result.problems:
            cases = [{COLUMN: column} for column in self._columns_at([problem.span])]
            items.append(
                Item((os.path.basename(problem.span.path),), [some_places([problem.span]), problem.text], cases)
            )
        advice = "What these places check is missing from this page. Make them plainer, or read them yourself."
        return ItemList("problems", "Places that were not fully analyzed", advice, ["At", "Why"], items)

    def never_run(self) -> ItemList:
        items = []
        for group in sorted(self._result.never_run, key=lambda group: -len(group.calls)):
            names = group.op_types or group.classes or (os.path.basename(group.cause.span.path),)
            why = f"{group.cause.text} ({some_places([group.cause.span])})"
            cells = [listing(map(verbatim, names), most=3), why, some_places(group.calls)]
            items.append(Item(names, cells, cases_of(self._columns_at(group.calls), NOT_RUN)))
        advice = "Remove the cause, or delete the calls, so that nobody relies on them."
        return ItemList("not-counting", "Checks that do not count", advice, ["Of", "Why", "Calls"], items)

    def loose_tolerances(self) -> ItemList:
        items = []
        for loose in self._result.loose_tolerances:
            op_type = loose.op_type or "unknown"
            where = some_places([loose.span]) + (f", but {loose.condition.text}" if loose.condition else "")
            cells = [verbatim(op_type), f"{loose.tolerance:g}", loose.dtype or "unknown", where]
            items.append(Item((op_type,), cells, cases_of(self._columns_at([loose.span]), LOOSE)))
        title = f"Tolerances of {LOOSE_TOLERANCE} or more"
        advice = "A gradient that is that far off passes. Lower `max_relative_error`, or check a wider dtype too."
        return ItemList("loose", title, advice, ["Op", "Tolerance", "Dtype", "At"], items)

    def probe_candidates(self) -> ItemList:
        items = []
        for matrix in self._result.matrices:
            op_type = matrix.op_type
            for folder in matrix.backends if matrix.is_probe_candidate else ():
                if paths := [path_argument(span.path) for span in self._result.tests.get((op_type, folder), ())]:
                    command = code_span(command_line(["probe", *paths, "--op", op_type]))
                    cells = [verbatim(op_type), self._names[folder], command]
                    items.append(Item((op_type,), cells, self._cases_in(op_type, [folder])))
        title = "Ops that are never run with an input frozen"
        advice = "Their kernels may break then. Try each with its command, and give it Paddle's Python with `--python`."
        return ItemList("to-probe", title, advice, ["Op", "Backend", "Command"], items)

    def _cases_in(self, op_type: str, folders: Iterable[str]) -> list[Case]:
        """Return the cases of an op's cells in some folders."""
        return [case for folder in sorted(folders) for case in self._cases[op_type, self._names.get(folder, "")]]

    def _columns_at(self, spans: Iterable[Span]) -> list[str]:
        return self._columns_in({os.path.dirname(span.path) for span in spans})

    def _columns_in(self, folders: Collection[str]) -> list[str]:
        return [name for folder, name in self._names.items() if folder in folders]

    def _columns_of_family(self, family: str) -> list[str]:
        """Return the backends whose tests are written for a family of kernels."""
        return [name for folder, name in self._names.items() if self._result.families.get(folder) == family]


def _folders_concerned(evidence: EntryEvidence) -> Collection[str]:
    """Return the folders that an entry's next step is for: those where something is amiss, or else all that use it."""
    unchecked = {folder for name in evidence.unchecked_inputs for folder in evidence.worst_folders[name]}
    return (evidence.folder_obstacles if evidence.status == "not-run" else unchecked) or evidence.backends
