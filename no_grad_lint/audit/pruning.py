"""Plans `audit --fix`, which removes the entries that do nothing and proposes the moves that need approval."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from dataclasses import dataclass

from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Span
from no_grad_lint.model.wording import listing, quoted
from no_grad_lint.paddle.harness import KNOWN_BY_NAME, PERMANENT_LIST, stem
from no_grad_lint.project.whitelist_edits import add_entries, remove_entries
from no_grad_lint.project.whitelists import Whitelist, WhitelistEntry, parse_whitelist
from no_grad_lint.source.files import relative
from no_grad_lint.survey.discovery import LINKED_FOLDER


@dataclass(frozen=True)
class PruningPlan:
    """The changes to one whitelist's file."""

    path: str
    before: bytes  # the file as it is
    pruned: bytes  # the file after the removals
    moved: bytes  # the file after the moves too, which is shown as a patch and never written
    unused_ops: list[str]  # the ops that lose all their entries
    repeated_ops: list[str]  # the ops that lose some entries and keep one
    kept: dict[str, Span]  # the ops that no audited test uses, each with a call that may need its entry
    moves: list[EntryAudit]  # the entries that belong on the permanent list


def plan_pruning(result: AuditResult) -> list[PruningPlan]:
    """Return a plan for each of the project's whitelists. Raise `LintError` unless the audit proves what is unused."""
    if all(whitelist.is_bundled for whitelist in result.whitelists):
        raise _refusal("the bundled one is in use, which belongs to no-grad-lint and lists Paddle's ops")
    # Several links may lead to one file. An op then has an audit for each link, and all of their tests use its entry.
    audits_by_file: defaultdict[str, defaultdict[str, list[EntryAudit]]] = defaultdict(lambda: defaultdict(list))
    for audit in result.entries:
        if not audit.whitelist.is_bundled:
            real_path = os.path.realpath(audit.whitelist.path)
            audits_by_file[real_path][audit.op_type].append(audit)
    return [_plan_file(result, audits_by_op) for audits_by_op in audits_by_file.values()]


def _plan_file(result: AuditResult, audits_by_op: dict[str, list[EntryAudit]]) -> PruningPlan:
    """Return the plan for one whitelist's file, given each op's audits, one for each path that leads to the file."""
    whitelist = next(iter(audits_by_op.values()))[0].whitelist
    before = result.files.read(whitelist.path)
    unused_ops = []
    entries_to_remove: list[WhitelistEntry] = []
    moves = []
    for op_type, audits in audits_by_op.items():
        _require_no_gap(audits, result)
        entries = audits[0].entries
        if not audits[0].joined_ops:  # An entry that lacks a comma needs repair, not removal.
            if _is_unused(audits, result):
                unused_ops.append(op_type)
                entries_to_remove += entries
            elif len(entries) > 1:
                entries_to_remove += _repeats(entries, whitelist.lists[op_type])
        audits_with_calls = [audit for audit in audits if audit.evidence.calls]
        if audits_with_calls and all(audit.should_move for audit in audits_with_calls):
            moves.append(audits_with_calls[0])
    if unused_ops:
        _require_no_unattributed_use(unused_ops, result)

    kept = {
        op_type: audit.evidence.undetermined_calls[0]
        for op_type, audits in audits_by_op.items()
        if not any(audit.evidence.calls for audit in audits)
        for audit in audits
        if audit.evidence.undetermined_calls
    }

    pruned = remove_entries(whitelist, before, entries_to_remove)
    pruned_whitelist = parse_whitelist(whitelist.path, pruned)
    removed_counts = _entry_counts(whitelist) - _entry_counts(pruned_whitelist)
    repeated_ops = [op_type for op_type in sorted(removed_counts) if op_type in pruned_whitelist.lists]
    moved = _move_to_permanent_list(pruned_whitelist, pruned, [audit.op_type for audit in moves])
    return PruningPlan(whitelist.path, before, pruned, moved, unused_ops, repeated_ops, kept, moves)


def _is_unused(audits: list[EntryAudit], result: AuditResult) -> bool:
    """Tell whether no call uses, or may use, an op's entry.

    Calls whose op is unknown are ignored here, and left to `_require_no_unattributed_use`.
    """
    for audit in audits:
        possible_calls = set(audit.evidence.undetermined_calls).difference(result.unattributed)
        if audit.evidence.calls or possible_calls:
            return False
    return True


def _repeats(entries: tuple[WhitelistEntry, ...], list_name: str) -> list[WhitelistEntry]:
    """Return an op's entries, except for the first on the list that it is to stay on."""
    kept = next(entry for entry in entries if entry.list_name == list_name)
    return [entry for entry in entries if entry != kept]


def _entry_counts(whitelist: Whitelist) -> Counter[str]:
    return Counter(entry.op_type for entry in whitelist.entries)


def _move_to_permanent_list(whitelist: Whitelist, source: bytes, ops: list[str]) -> bytes:
    """Return a whitelist's source with some ops added to the permanent list and taken off the other."""
    if not ops:
        return source
    extended_source = add_entries(whitelist, source, PERMANENT_LIST, ops)
    extended = parse_whitelist(whitelist.path, extended_source)
    old_entries = [entry for entry in extended.entries if entry.op_type in ops and entry.list_name != PERMANENT_LIST]
    return remove_entries(extended, extended_source, old_entries)


def _require_no_gap(audits: list[EntryAudit], result: AuditResult) -> None:
    """Raise `LintError` if tests that the audit did not see may use the whitelist."""
    for audit in audits:
        if audit.gap:
            remedy = audit.gap.remedy(result.files_excluded)
            raise _refusal(f"the paths cover only part of the tests that it governs. {remedy}")


def _require_no_unattributed_use(unused_ops: list[str], result: AuditResult) -> None:
    """Raise `LintError` if code that was not followed, or not read, may pass a set for any op."""
    doubtful_spans = list(result.unattributed)
    for skipped in result.skipped:
        # A linked folder that matters has already shown up as a gap.
        if skipped.text != LINKED_FOLDER and stem(skipped.span.path) not in KNOWN_BY_NAME:
            doubtful_spans.append(skipped.span)
    if doubtful_spans:
        places = listing(f"{relative(span.path)}:{span.line}" for span in doubtful_spans)
        raise _refusal(f"{quoted(unused_ops)} may be in use at {places}, which could not be determined")


def _refusal(reason: str) -> LintError:
    return LintError(f"the whitelist is left as it is: {reason}")
