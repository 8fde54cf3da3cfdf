from collections.abc import Iterator
from dataclasses import replace

from no_grad_lint.evidence.uses import Evidence, Use, at_call, at_place
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding, RuleInfo, Severity

RULE = RuleInfo(
    "NG008",
    "unresolved",
    "error",
    title="a call cannot be judged",
    what="A set may be passed for an op that is not exempt, but the analysis lost track of the value, of the op, of "
    "the whitelist or of whether a run gets there; or a call that might pass a set lies in code that was not followed. "
    "It is a warning where no op test reaches the call: in a factory that is never called, a mixin on its own, or a "
    "test that is always skipped.",
    why="The linter does not guess, and does not pass what it could not judge.",
    example='import os\n\nself.check_grad(["X"], "Out", no_grad_set=os.environ.get("FROZEN"))',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Spell out in the source what the message names. For a mixin, lint its subclasses in the same run. For a "
    "harness under another name, set `harness-classes`; for a whitelist that is not found, `whitelist`. In `review`, "
    "a comment that silences the error needs approval.",
)

_MESSAGES = {
    "unknown": "cannot tell whether `no_grad_set` is None: it depends on {}",
    "doubtful": "cannot tell whether this `no_grad_set` is allowed: that depends on {}",
}
_UNFOLLOWED = "this may pass a `no_grad_set` in a way that was not followed: that depends on {}"
_HELP = "pass None, or spell out in the source what it depends on"
_UNTIED = "cannot tell whether this `no_grad_set` is allowed: it is not clear which whitelist judges this test"
_UNTIED_HELP = "name the whitelist with the config key `whitelist`, or the harness's folder with `import-roots`"


def check(evidence: Evidence) -> Iterator[Finding]:
    """Of the findings at one place, a later one is left out unless it is the first error there."""
    severities: dict[Span, set[Severity]] = {}
    for finding in _at_checks(evidence):
        severities.setdefault(finding.span, set()).add(finding.severity)
        yield finding
    for finding in (*_at_doubts(evidence), *_at_strays(evidence)):
        reported = severities.setdefault(finding.span, set())
        if not reported or (finding.severity == "error" and "error" not in reported):
            reported.add(finding.severity)
            yield finding


def _is_undetermined(use: Use) -> bool:
    value = use.check.no_grad_set
    if value is None or use.check.malformed or use.exemption:
        return False
    return value.form in _MESSAGES or not use.policy.can_judge(use.check.op_type)


def _at_checks(evidence: Evidence) -> Iterator[Finding]:
    for uses in evidence.calls_where(_is_undetermined):
        running = [use for use in uses if use.check.reach == "may run"]
        severity: Severity = "error" if running else "warning"
        uses = running or uses
        value = uses[0].check.no_grad_set
        if value and value.form in _MESSAGES:
            yield at_call(RULE, uses, _MESSAGES[value.form].format(value.reason), _HELP, severity)
        else:
            yield at_call(RULE, uses, _UNTIED, _UNTIED_HELP, severity)


def _at_doubts(evidence: Evidence) -> list[Finding]:
    """The errors come first."""
    calls = {each.span: each.call for facts in evidence.facts.values() for each in facts.plain_calls}
    findings = []
    for path, facts in evidence.facts.items():
        for doubt in facts.limits:
            if doubt.reach != "cut off" and not evidence.policy(path).list_with(doubt.op_type):
                severity: Severity = "error" if doubt.reach == "may run" else "warning"
                finding = at_place(RULE, path, doubt.span, _UNFOLLOWED.format(doubt.reason), _HELP, severity)
                findings.append(replace(finding, call=calls.get(doubt.span, doubt.span), op_type=doubt.op_type))
    return sorted(findings, key=lambda finding: finding.severity != "error")


def _at_strays(evidence: Evidence) -> Iterator[Finding]:
    message = "this may pass a `no_grad_set` but belongs to no test in the paths given, so its op is not known"
    help = "lint the tests that use it in the same run"
    for path, call in evidence.strays:
        yield replace(at_place(RULE, path, call.span, message, help, "warning"), call=call.call)
