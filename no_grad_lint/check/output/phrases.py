"""Words the parts of a `CheckResult` that several formats, and other commands, share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from no_grad_lint.check.result import CheckResult, ExemptUse
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.project.whitelists import Whitelist, WhitelistEntry


def class_names(finding: Finding) -> list[str]:
    """Return the names of the classes that a finding is about, each once."""
    return list(dict.fromkeys(test_class.text for test_class in finding.classes))


def describe_use(use: ExemptUse) -> str:
    """Say which names an op's tests pass as `no_grad_set`, and in how many classes."""
    if use.names is None:
        names = "names that cannot be determined"
    elif use.names:
        names = quoted(use.names)
    else:
        names = "an empty set"
    op = code_span(use.op_type) if use.op_type else "an undetermined op"
    return f"{op} passes {names} in {count(len(use.classes), 'class', 'classes')}"


def totals(result: CheckResult) -> str:
    """Say how many findings there are, as in "2 errors and 1 warning" or "No findings"."""
    return listing(severity_counts(result)) or "No findings"


def severity_counts(result: CheckResult, prefix: str = "") -> Iterator[str]:
    """Yield a phrase such as "2 errors" for each severity that has findings, with `prefix` before the noun."""
    for severity in ("error", "warning"):
        if number := result.count(severity):
            yield count(number, prefix + severity)


def whitelist_lines(whitelists: Iterable[Whitelist]) -> Iterator[str]:
    """Yield a line that names each whitelist, and a warning for each entry that a missing comma has joined."""
    for whitelist in whitelists:
        yield f"Whitelist: {verbatim(whitelist.shown_path)} (version {whitelist.version})"
        for entry in whitelist.entries:
            if entry.parts:
                yield f"Warning: {describe_missing_comma(whitelist, entry)}."


def describe_missing_comma(whitelist: Whitelist, entry: WhitelistEntry) -> str:
    """Say which adjacent strings Python joins into this entry, and where."""
    parts = listing(map(code_span, entry.parts))
    return f"a missing comma joins {parts} into one entry, at {verbatim(whitelist.shown_path)}:{entry.line}"
