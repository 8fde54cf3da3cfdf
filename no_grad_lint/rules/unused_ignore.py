from collections.abc import Iterator, Mapping, Sequence

from no_grad_lint.model.facts import IgnoreComment
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import did_you_mean
from no_grad_lint.rules.evidence import Evidence, at_place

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


def silences(comment: IgnoreComment, rule: RuleInfo | None, finding: Finding) -> bool:
    call = finding.call
    is_on_call = call is not None and call.path == comment.span.path and call.line <= comment.span.line <= call.end_line
    return is_on_call and rule is finding.rule and finding.rule.can_be_silenced


def check(evidence: Evidence, findings: Sequence[Finding], rules: Mapping[str, RuleInfo]) -> Iterator[Finding]:
    """`findings` are those of all other rules, before any is silenced; `rules` has lower-case codes and names."""
    for path, facts in evidence.facts.items():
        for comment in facts.ignores if not facts.unreadable else ():
            if comment.span.path == path:
                for message, help in _problems(comment, findings, rules):
                    yield at_place(RULE, path, comment.span, message, help)


def _problems(
    comment: IgnoreComment, findings: Sequence[Finding], rules: Mapping[str, RuleInfo]
) -> Iterator[tuple[str, str]]:
    if not comment.rules:
        yield "this comment names no rule, so it silences nothing", "write `# no-grad-lint: ignore[rule]`"
    for name in comment.rules:
        rule = rules.get(name.lower())
        if rule is None:
            nearest = did_you_mean(name, (each.name for each in rules.values()))
            yield (
                f"there is no rule `{name}`",
                f"did you mean `{nearest}`?" if nearest else "see `no-grad-lint explain`",
            )
        elif not rule.can_be_silenced:
            yield (
                f"`{name}` cannot be silenced by a comment",
                f"remove it, and see `no-grad-lint explain {rule.code}`",
            )
        elif not any(silences(comment, rule, finding) for finding in findings):
            yield (
                f"there is no `{name}` finding here to silence",
                "remove it, unless a subclass outside these paths needs it",
            )
