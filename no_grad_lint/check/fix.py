"""The `check --fix` use case: turns `set("Filter")` and `("Filter")` into `{"Filter"}`, and touches nothing else."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.check import check
from no_grad_lint.evidence.spelling import correction
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.policy import Options
from no_grad_lint.rules import RULES, judge, malformed_call, unknown_input
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.text import NEWLINE, encoding_of
from no_grad_lint.source.writing import Changes
from no_grad_lint.survey.gather import survey

_LAYOUT = r"(?:\s|#[^\r\n]*[\r\n])*"
_LITERAL = r"""[rRuU]?(?:'[^'\\]*'|"[^"\\]*")"""
_SET_CALL = re.compile(rf"(frozen)?set[ \t]*\(({_LAYOUT}(?:{_LITERAL}|\(\s*{_LITERAL}\s*\)){_LAYOUT},?{_LAYOUT})\)")
_OPENING = re.compile(r"[=,]\s*(\()\s*\Z")
_CLOSING = re.compile(r"\s*(\))")
_NAMED_FOR_ITS_USE = re.compile(r"no_grad\w*\s*=[\s(]*\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Fix:
    span: Span
    word: str
    edits: tuple[tuple[int, int, str], ...]  # start, end and replacement, in the decoded text


@dataclass(frozen=True)
class FixPlan:
    fixes: list[Fix]
    declined: list[Remark]  # each with what to do instead
    changes: Changes


def plan_fixes(paths: Sequence[str], options: Options, progress: Progress = no_progress) -> FixPlan:
    surveyed = survey(paths, options, Interest.SETS, progress)
    evidence = Evidence(surveyed.facts, surveyed.policy)
    reported = {each.span for each in judge(evidence) if each.rule in (unknown_input.RULE, malformed_call.RULE)}
    by_origin: defaultdict[Span, list[Use]] = defaultdict(list)
    for use in evidence.uses:
        value = use.check.no_grad_set
        if value and value.word and value.origin and value.origin.path in surveyed.found.files:
            by_origin[value.origin].append(use)
    candidates, declined = [], []
    for origin, uses in sorted(by_origin.items()):
        meant = correction(uses) if any(use.check.span in reported for use in uses) else None
        if meant and meant.drawback:
            declined.append(Remark(origin, meant.advice))
        elif meant and (fix := _propose(origin, meant.word, uses, surveyed.files)):
            candidates.append(fix)
        elif meant:
            declined.append(Remark(origin, f"{meant.advice} by hand"))
    tests = sorted({use.file for fix in candidates for use in by_origin[fix.span]})
    fixes = _harmless(candidates, tests, options, surveyed.files) if candidates else []
    declined += (
        Remark(fix.span, f"really excluding `{fix.word}` would bring a new finding")
        for fix in set(candidates).difference(fixes)
    )
    changes = {path: (surveyed.files.read(path), data) for path, data in _apply(fixes, surveyed.files).items()}
    return FixPlan(fixes, sorted(declined, key=lambda each: each.span), changes)


def _propose(origin: Span, word: str, uses: list[Use], files: FileSystem) -> Fix | None:
    data = files.read(origin.path)
    text = data.decode(encoding := encoding_of(origin.path, data))
    if text.encode(encoding) != data:
        return None
    line_starts = [0, *(match.end() for match in NEWLINE.finditer(text))]
    start = line_starts[origin.line - 1] + origin.column - 1
    end = line_starts[origin.end_line - 1] + origin.end_column - 1
    edits = _edits(text, start, end, is_argument=all(use.check.call.contains(origin) for use in uses))
    return Fix(origin, word, edits) if edits else None


def _edits(text: str, start: int, end: int, *, is_argument: bool) -> tuple[tuple[int, int, str], ...]:
    if call := _SET_CALL.fullmatch(text, start, end):
        if call[1]:
            return (call.start(2), call.start(2), "{"), (call.end(2), call.end(2), "}")
        return (start, call.start(2), "{"), (end - 1, end, "}")
    lead = max(start - 200, 0)
    has_no_other_use = is_argument or _NAMED_FOR_ITS_USE.search(text, lead, start)
    if not (has_no_other_use and re.fullmatch(_LITERAL, text[start:end])):
        return ()
    opening, closing = _OPENING.search(text, lead, start), _CLOSING.match(text, end)
    if opening and closing:
        return (*opening.span(1), "{"), (*closing.span(1), "}")
    return (start, start, "{"), (end, end, "}")


def _apply(fixes: Iterable[Fix], files: FileSystem) -> dict[str, bytes]:
    edits: defaultdict[str, list[tuple[int, int, str]]] = defaultdict(list)
    for fix in fixes:
        edits[fix.span.path] += fix.edits
    changed = {}
    for path, found in edits.items():
        data = files.read(path)
        text = data.decode(encoding := encoding_of(path, data))
        for start, end, replacement in sorted(found, reverse=True):
            text = text[:start] + replacement + text[end:]
        changed[path] = text.encode(encoding)
    return changed


def _harmless(candidates: list[Fix], tests: list[str], options: Options, files: FileSystem) -> list[Fix]:
    """Those that bring no new finding of any rule, found by linting the result. No fix moves a line."""
    every_rule = replace(options, select=tuple(rule.code for rule in RULES), ignore=())

    def findings(fixes: list[Fix]) -> set[object]:
        trial = replace(every_rule, overlay={**files.overlay, **_apply(fixes, files)})
        return {
            (each.rule.code, each.severity, each.span.path, each.span.line, each.op_type)
            for each in check(tests, trial).findings
        }

    before = findings([])

    def extended(accepted: list[Fix], more: list[Fix]) -> list[Fix]:
        if findings(accepted + more) <= before:
            return accepted + more
        half = len(more) // 2
        return extended(extended(accepted, more[:half]), more[half:]) if half else accepted

    return extended([], candidates)
