from collections.abc import Iterator, Mapping, Sequence

from no_grad_lint.evidence.uses import Evidence, at_place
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


def silencing_lines(finding: Finding) -> list[tuple[str, int]]:
    """The files and lines on which a comment would silence it."""
    call = finding.call if finding.rule.can_be_silenced else None
    return [(call.path, line) for line in range(call.line, call.end_line + 1)] if call else []


def check(evidence: Evidence, findings: Sequence[Finding], rules: Mapping[str, RuleInfo]) -> Iterator[Finding]:
    """`findings` are those of all other rules, before any is silenced; `rules` has lower-case codes and names."""
    found = {(finding.rule.code, *line) for finding in findings for line in silencing_lines(finding)}
    for path, facts in evidence.facts.items():
        for comment in facts.ignores if not facts.unreadable else ():
            if comment.span.path == path:
                for message, help in _problems(comment, found, rules):
                    yield at_place(RULE, path, comment.span, message, help)


def _problems(
    comment: IgnoreComment, found: set[tuple[str, str, int]], rules: Mapping[str, RuleInfo]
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
        elif (rule.code, comment.span.path, comment.span.line) not in found:
            yield (
                f"there is no `{name}` finding here to silence",
                "remove it, unless a subclass outside these paths needs it",
            )
