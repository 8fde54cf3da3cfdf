"""NG010 reports an ignore comment that silences nothing."""

from collections.abc import Iterator, Mapping, Sequence

from no_grad_lint.evidence.findings import finding_at_span
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import IgnoreComment
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import did_you_mean

RULE = RuleInfo(
    "NG010",
    "unused-ignore",
    "warning",
    title="an ignore comment silences nothing",
    what="A `# no-grad-lint: ignore[rule]` comment silences nothing, or names a rule that cannot be silenced.",
    why="A stale comment would hide the next real finding at that call.",
    example='self.check_grad(["X", "Y"], "Out")  # no-grad-lint: ignore[unknown-input]',
    instead='self.check_grad(["X", "Y"], "Out")',
    remedy="Remove the comment. The way round NG001 and NG006 is the whitelist.",
    can_be_silenced=False,
)


def check(evidence: Evidence, findings: Sequence[Finding], rules_by_name: Mapping[str, RuleInfo]) -> Iterator[Finding]:
    """Yield a finding for each comment, or rule name in a comment, that silences nothing.

    `findings` are those of all the other rules, before any is silenced. The keys of `rules_by_name` are the rules'
    codes and names, in lower case.
    """
    silenceable = set()
    for finding in findings:
        for path, line in silencing_lines(finding):
            silenceable.add((finding.rule.code, path, line))

    for path, facts in evidence.facts.items():
        if facts.unreadable:  # The findings that its comments silence may be missing.
            continue
        for comment in facts.ignores:
            if comment.span.path != path:  # It lies in an imported module.
                continue
            for message, help in _problems(comment, silenceable, rules_by_name):
                yield finding_at_span(RULE, path, comment.span, message, help)


def silencing_lines(finding: Finding) -> list[tuple[str, int]]:
    """Return the path and number of each line on which an ignore comment would silence a finding."""
    call = finding.call
    if call is None or not finding.rule.can_be_silenced:
        return []
    return [(call.path, line) for line in range(call.line, call.end_line + 1)]


def _problems(
    comment: IgnoreComment, silenceable: set[tuple[str, str, int]], rules_by_name: Mapping[str, RuleInfo]
) -> Iterator[tuple[str, str]]:
    """Yield the message and the help for each thing that is wrong with a comment.

    `silenceable` has the rule code, path and line of every comment that would silence a finding.
    """
    if not comment.rules:
        yield "this comment names no rule, so it silences nothing", "write `# no-grad-lint: ignore[rule]`"
    for name in comment.rules:
        rule = rules_by_name.get(name.lower())
        if rule is None:
            nearest = did_you_mean(name, (known_rule.name for known_rule in rules_by_name.values()))
            help = f"did you mean {code_span(nearest)}?" if nearest else "see `no-grad-lint explain`"
            yield f"there is no rule {code_span(name)}", help
        elif not rule.can_be_silenced:
            help = f"remove it, and see `no-grad-lint explain {rule.code}`"
            yield f"{code_span(name)} cannot be silenced by a comment", help
        elif (rule.code, comment.span.path, comment.span.line) not in silenceable:
            help = "remove it, unless a subclass outside these paths needs it"
            yield f"there is no {code_span(name)} finding here to silence", help
