"""NG008 reports a place at which a set may be passed, and which the analysis could not judge."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from no_grad_lint.evidence.findings import finding_at_call, finding_at_span
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import MissingBase, Span
from no_grad_lint.model.findings import Finding, RuleInfo, Severity
from no_grad_lint.model.wording import quoted
from no_grad_lint.project.policy import Policy
from no_grad_lint.source.files import relative

RULE = RuleInfo(
    "NG008",
    "unresolved",
    "error",
    title="a call cannot be judged",
    what="A set may be passed for an op that is not exempt, but the analysis lost track of the value, of the op, of "
    "the whitelist or of whether a run gets there; a call that might pass a set lies in code that was not followed; or "
    "an op test inherits from a module that cannot be found, which is reported once for each module. "
    "It is a warning where no op test reaches the call: in a factory that is never called, a mixin on its own, or a "
    "test that is always skipped.",
    why="The linter does not guess, and does not pass what it could not judge.",
    example='import os\n\nself.check_grad(["X"], "Out", no_grad_set=os.environ.get("FROZEN"))',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Spell out in the source what the message names. For a mixin, lint its subclasses in the same run. For a "
    "module that is not found, check out its submodule or set `import-roots`. For a "
    "harness under another name, set `harness-classes`; for a whitelist that is not found, `whitelist`. In `review`, "
    "a comment that silences the error needs approval.",
)

# The keys are the values of `NoGradSet.form` that leave a doubt.
_MESSAGE_BY_FORM = {
    "unknown": "cannot tell whether `no_grad_set` is None: it depends on {}",
    "doubtful": "cannot tell whether this `no_grad_set` is allowed: that depends on {}",
}
_MISSING_MODULE = "cannot tell which sets are inherited from"
_SPELL_OUT_HELP = "pass None, or spell out in the source what it depends on"


def check(evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding for each missing module and undetermined check, and for code that was not followed or reached.

    The last are left out at a place that already has a finding, unless they bring the first error there.
    """
    yield from _report_missing_modules(evidence)
    severities_at: dict[Span, set[Severity]] = {}
    for finding in _report_undetermined_checks(evidence):
        severities_at.setdefault(finding.span, set()).add(finding.severity)
        yield finding
    for finding in (*_report_unfollowed_code(evidence), *_report_unclaimed_calls(evidence)):
        reported = severities_at.setdefault(finding.span, set())
        is_first_error = finding.severity == "error" and "error" not in reported
        if not reported or is_first_error:
            reported.add(finding.severity)
            yield finding


def _report_missing_modules(evidence: Evidence) -> Iterator[Finding]:
    """Yield one finding for each module that op tests inherit from and that cannot be found, at its first heir.

    An heir with an ignore comment gets a finding of its own, so that the comment does not silence the others too.
    """
    commented = {
        (comment.span.path, comment.span.line) for facts in evidence.facts.values() for comment in facts.ignores
    }
    groups: defaultdict[object, list[tuple[str, MissingBase]]] = defaultdict(list)
    for path, facts in evidence.facts.items():
        for base in facts.missing_bases:
            own_place = base.span if (base.span.path, base.span.line) in commented else None
            groups[base.module, evidence.policy(path).project.root, own_place].append((path, base))
    for group in groups.values():
        path, first = group[0]
        message = f"{_MISSING_MODULE} {code_span(first.module)}: that module is not found"
        finding = finding_at_span(RULE, path, first.span, message, _how_to_find_modules(evidence.policy(path)))
        yield replace(finding, classes=tuple(dict.fromkeys(base.test for _, base in group)))


def is_about_a_missing_module(finding: Finding) -> bool:
    return finding.rule is RULE and finding.message.startswith(_MISSING_MODULE)


def _how_to_find_modules(policy: Policy) -> str:
    name_its_folder = "add its folder to the config key `import-roots`"
    if policy.absent_submodules:
        submodules = quoted(relative(submodule) for submodule in policy.absent_submodules)
        return f"if it is in {submodules}, run `git submodule update --init`; or else {name_its_folder}"
    return f"{name_its_folder}; or, if the base is a harness with no tests of its own, name it in `harness-classes`"


def _is_undetermined(use: Use) -> bool:
    """Tell whether a use that nothing exempts has a doubt about its value, or about the whitelist that judges it."""
    no_grad_set = use.check.no_grad_set
    if no_grad_set is None or use.check.malformed or use.exemption:
        return False
    return no_grad_set.form in _MESSAGE_BY_FORM or not use.policy.can_judge(use.check.op_type)


def _report_undetermined_checks(evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding for each call and op that cannot be judged: an error if it may run, or else a warning."""
    for uses in evidence.calls_where(_is_undetermined):
        running_uses = [use for use in uses if use.check.reach == "may run"]
        if running_uses:
            yield _report_undetermined_check(running_uses, "error")
        else:
            yield _report_undetermined_check(uses, "warning")


def _report_undetermined_check(uses: list[Use], severity: Severity) -> Finding:
    """Return the finding for one call, which says whether the doubt is about its set or about its whitelist."""
    no_grad_set = uses[0].check.no_grad_set
    if no_grad_set and no_grad_set.form in _MESSAGE_BY_FORM:
        message = _MESSAGE_BY_FORM[no_grad_set.form].format(no_grad_set.reason)
        help = _SPELL_OUT_HELP
    else:
        message = "cannot tell whether this `no_grad_set` is allowed: it is not clear which whitelist judges this test"
        help = "name the whitelist with the config key `whitelist`, or the harness's folder with `import-roots`"
    return finding_at_call(RULE, uses, message, help, severity)


def _report_unfollowed_code(evidence: Evidence) -> list[Finding]:
    """Return a finding for each place that may pass a set in a way that was not followed, with the errors first."""
    whole_calls = {call.span: call.call for facts in evidence.facts.values() for call in facts.possible_set_calls}
    findings = []
    for path, facts in evidence.facts.items():
        for doubt in facts.doubts:
            if doubt.reach == "cut off" or evidence.policy(path).list_with(doubt.op_type):
                continue
            severity: Severity = "error" if doubt.reach == "may run" else "warning"
            message = f"this may pass a `no_grad_set` in a way that was not followed: that depends on {doubt.reason}"
            finding = finding_at_span(RULE, path, doubt.span, message, _SPELL_OUT_HELP, severity)
            whole_call = whole_calls.get(doubt.span, doubt.span)
            findings.append(replace(finding, call=whole_call, op_type=doubt.op_type))
    return sorted(findings, key=lambda finding: finding.severity != "error")


def _report_unclaimed_calls(evidence: Evidence) -> Iterator[Finding]:
    """Yield a warning for each call that might pass a set and that no test class accounts for."""
    message = "this may pass a `no_grad_set` but belongs to no test in the paths given, so its op is not known"
    help = "lint the tests that use it in the same run"
    for path, call in evidence.unclaimed_calls:
        finding = finding_at_span(RULE, path, call.span, message, help, severity="warning")
        yield replace(finding, call=call.call)
