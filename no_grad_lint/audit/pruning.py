"""`audit --fix`: removes the entries that do nothing, and proposes the moves that need approval."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing, quoted
from no_grad_lint.paddle.harness import KNOWN_BY_NAME, PERMANENT_LIST, stem
from no_grad_lint.project.whitelist_edits import with_more, without
from no_grad_lint.project.whitelists import Entry, parse_whitelist
from no_grad_lint.source.files import relative
from no_grad_lint.survey.discovery import LINKED_FOLDER


@dataclass
class Pruning:
    """What is to become of one whitelist's file."""

    path: str
    before: bytes
    pruned: bytes = b""
    moved: bytes = b""  # `pruned` with the moves, which is never written
    unused: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    moves: list[EntryAudit] = field(default_factory=list)


def plan_pruning(result: AuditResult) -> list[Pruning]:
    """Raises `LintError` unless the audit proves what is unused."""
    if all(each.is_bundled for each in result.whitelists):
        raise _refusal("the bundled one is in use, which belongs to no-grad-lint and lists Paddle's ops")
    by_file: defaultdict[str, defaultdict[str, list[EntryAudit]]] = defaultdict(lambda: defaultdict(list))
    for each in result.entries:
        if not each.whitelist.is_bundled:  # links may lead to one file, whose entries all of their tests use
            by_file[os.path.realpath(each.whitelist.path)][each.op_type].append(each)
    return [_plan(result, list(by_op.values())) for by_op in by_file.values()]


def _plan(result: AuditResult, ops: list[list[EntryAudit]]) -> Pruning:
    whitelist = ops[0][0].whitelist
    plan = Pruning(whitelist.path, result.files.read(whitelist.path))
    doomed: list[Entry] = []
    for views in ops:
        _require_whole_tree(views, result)
        first, used = views[0], [each for each in views if each.evidence.calls]
        may_be_used = any(set(each.evidence.undetermined_calls).difference(result.unattributed) for each in views)
        if not (used or may_be_used or first.joined):
            plan.unused.append(first.op_type)
            doomed += first.entries
        elif len(first.entries) > 1 and not first.joined:
            kept = next(each for each in first.entries if each.list_name == whitelist.lists[first.op_type])
            doomed += (each for each in first.entries if each != kept)
        if used and all(each.should_move for each in used):
            plan.moves.append(used[0])
    if plan.unused:
        _require_certainty(plan.unused, result)
    plan.moved = plan.pruned = without(whitelist, plan.before, doomed)
    pruned = parse_whitelist(whitelist.path, plan.pruned)
    removed = Counter(each.op_type for each in whitelist.entries) - Counter(each.op_type for each in pruned.entries)
    plan.repeated = [op_type for op_type in sorted(removed) if op_type in pruned.lists]
    if moves := dict.fromkeys(each.op_type for each in plan.moves):
        added = with_more(pruned, plan.pruned, PERMANENT_LIST, list(moves))
        both = parse_whitelist(whitelist.path, added)
        old = [each for each in both.entries if each.op_type in moves and each.list_name != PERMANENT_LIST]
        plan.moved = without(both, added, old)
    return plan


def _require_whole_tree(views: list[EntryAudit], result: AuditResult) -> None:
    for gap in filter(None, (each.gap for each in views)):
        raise _refusal(f"the paths cover only part of the tests that it governs. {gap.remedy(result.files_excluded)}")


def _require_certainty(unused: list[str], result: AuditResult) -> None:
    skipped = (each.span for each in result.skipped if each.text != LINKED_FOLDER)  # the gaps cover those
    unread = (span for span in skipped if stem(span.path) not in KNOWN_BY_NAME)
    if doubts := [*result.unattributed, *unread]:
        places = listing(f"{relative(span.path)}:{span.line}" for span in doubts)
        raise _refusal(f"{quoted(unused)} may be in use at {places}, which could not be determined")


def _refusal(reason: str) -> LintError:
    return LintError(f"the whitelist is left as it is: {reason}")
