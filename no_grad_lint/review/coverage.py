"""What a change takes away from gradient checking without breaking a rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from no_grad_lint.model.facts import Dodge, IgnoreComment, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.review.matching import Print, compare, fingerprint
from no_grad_lint.review.sides import Side
from no_grad_lint.rules.evidence import Evidence

Key = tuple[str, str, str]  # "checked" or "excluded", the op, and the input


@dataclass(frozen=True)
class Loss:
    kind: str  # "no-longer-checked", "no-longer-excluded", "ignore-comment", or a kind of dodge
    op_type: str | None
    subject: str  # the input, the test or the rules
    span: Span
    is_in_base: bool = False  # the place is that of something that is gone


def covered(evidence: Evidence) -> dict[Key, Span]:
    """Each input that some test checks or excludes, with one call that does."""
    found: dict[Key, Span] = {}
    for check in dict.fromkeys(use.check for use in evidence.uses):
        for verb, variables in (("checked", check.compared), ("excluded", check.excluded)):
            for variable in sorted(variables) if check.op_type else ():
                given = check.input_of(variable)
                found.setdefault((verb, check.op_type or "", given.name if given else variable), check.span)
    return found


def lost_inputs(before: dict[Key, Span], *after: Evidence) -> Iterator[Loss]:
    """Nothing is claimed of an op whose remaining checks cannot all be determined."""
    still = {key for evidence in after for key in covered(evidence)}
    checks = {use.check for evidence in after for use in evidence.uses}
    unsure = {("checked", check.op_type) for check in checks if check.checked is None and not check.malformed}
    unsure |= {("excluded", check.op_type) for check in checks if not (check.names_are_known or check.malformed)}
    for (verb, op_type, name), span in sorted(before.items()):
        if (verb, op_type, name) not in still and (verb, op_type) not in unsure:
            yield Loss(f"no-longer-{verb}", op_type, name, span, is_in_base=True)


def new_markers(base: Side, before: Evidence, head: Side, after: Evidence) -> Iterator[Loss]:
    for dodge in compare(base, _dodges(before), head, _dodges(after), _identify_dodge)[0]:
        yield Loss(dodge.kind, dodge.op_types[0] if len(dodge.op_types) == 1 else None, dodge.owner, dodge.span)
    for comment in compare(base, _comments(before), head, _comments(after), _identify_comment)[0]:
        yield Loss("ignore-comment", None, quoted(comment.rules), comment.span)


def _dodges(evidence: Evidence) -> list[Dodge]:
    return [dodge for facts in evidence.facts.values() for dodge in facts.dodges]


def _comments(evidence: Evidence) -> list[IgnoreComment]:
    return [each for path, facts in evidence.facts.items() for each in facts.ignores if each.span.path == path]


def _identify_dodge(side: Side, dodge: Dodge) -> Print:
    return fingerprint(side, (dodge.kind, frozenset(dodge.op_types)), dodge.span, dodge.owner)


def _identify_comment(side: Side, comment: IgnoreComment) -> Print:
    return fingerprint(side, comment.rules, comment.span)
