"""What the tests say about one whitelist entry, present or wished for."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from no_grad_lint.evidence.elsewhere import Fate, how_to_check, worst
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.facts import Names, Remark, Span
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.project.config import Config
from no_grad_lint.source.files import relative

Status = Literal["not-run", "hides-gradient", "unused", "no-effect", "unknown", "non-differentiable", "complementary"]


@dataclass(frozen=True)
class EntryEvidence:
    """How an op's tests use `no_grad_set`. "Elsewhere" is any test of the op in the same folder."""

    calls: tuple[Span, ...]
    idle_calls: tuple[Span, ...]  # those that exclude no input
    undetermined_calls: tuple[Span, ...]  # those whose names are not known; or, with no calls, that may be its own
    tests: Names  # files
    backends: Names  # folders
    excluded: dict[str, Fate]  # each input, with the worst that becomes of it
    where: dict[str, Names]  # for each of those, the folders in which it does
    obstacle: Remark | None  # what keeps a check of an unchecked one from counting
    stoppages: dict[str, Remark]  # by folder: why none of the op's checks counts there, where an input is unchecked
    is_hiding: bool  # an input is unchecked in some other folder, in which checks of the op do count

    @property
    def status(self) -> Status:
        found = set(self.excluded.values())
        if Fate.UNCHECKED in found:
            return "hides-gradient" if self.is_hiding else "not-run"
        if self.undetermined_calls or Fate.UNKNOWN in found:
            return "unknown"
        if not found:
            return "no-effect" if self.calls else "unused"
        return "complementary" if Fate.CHECKED in found else "non-differentiable"

    @property
    def is_harmless(self) -> bool:
        return self.status in ("complementary", "non-differentiable")

    def recommended_list(self, config: Config) -> str | None:
        """None if the entry belongs on the temporary list, and that is closed."""
        return PERMANENT_LIST if self.is_harmless else None if config.close_need_to_fix else TEMPORARY_LIST

    def describe(self) -> str:
        if not self.calls:
            doubt = f", but {count(len(self.undetermined_calls), 'call')} may"
            return "no test uses it" + (doubt if self.undetermined_calls else "")
        uses = count(len(self.calls), "use")
        if self.status == "not-run":
            parts = [
                f"none of its checks in {relative(folder)}/ counts: {why.text}"
                for folder, why in self.stoppages.items()
            ]
        else:
            parts = self._describe_fates() + ([self.obstacle.text] if self.obstacle else [])
        if self.idle_calls:
            parts.append(f"{len(self.idle_calls)} of {uses} exclude{'s' * (len(self.idle_calls) == 1)} nothing")
        if self.undetermined_calls:
            parts.append(f"the names in {len(self.undetermined_calls)} of {uses} cannot be determined")
        return "; ".join(parts)

    def _describe_fates(self) -> list[str]:
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for fate in Fate:
            for name in (name for name, each in self.excluded.items() if each is fate):
                folders = listing((f"{relative(folder)}/" for folder in self.where[name]), most=4)
                groups[fate.value + (f" in {folders}" if fate is not Fate.NO_GRADIENT else "")].append(name)
        return [f"{quoted(names)} {'is' if len(names) == 1 else 'are'} {fate}" for fate, names in groups.items()]

    @property
    def remedy(self) -> str | None:
        """For the gradients that it hides, or that no running test checks."""
        if self.status == "not-run":
            return f"get its tests to run: {next(iter(self.stoppages.values())).text}"
        hidden = quoted(name for name, fate in self.excluded.items() if fate is Fate.UNCHECKED)
        return how_to_check(hidden, self.obstacle) if hidden else None


def entry_evidence(evidence: Evidence, op_type: str, whitelist: str | None = None) -> EntryEvidence:
    """Among the tests that a whitelist, given by its path, governs; or among all."""
    uses = [use for use in evidence.sets_by_op.get(op_type, ()) if use.policy.choice.is_tied]
    uses = [use for use in uses if whitelist in (None, use.policy.whitelist.path)]
    calls = {use.check.span for use in uses}
    undetermined = {use.check.span for use in uses if not (use.check.names_are_known or use.check.malformed)}
    folders: defaultdict[str, defaultdict[Fate, set[str]]] = defaultdict(lambda: defaultdict(set))
    for use in uses:
        for name in use.check.excluded:
            folders[name][evidence.fate(use, name)].add(use.backend)
    excluded = {name: worst(folders[name]) for name in sorted(folders)}
    obstacles = (
        evidence.surroundings.folders[folder].obstacle(op_type, name)
        for name in excluded
        for folder in sorted(folders[name].get(Fate.UNCHECKED, ()))
    )
    unchecked_in = sorted({folder for name in excluded for folder in folders[name].get(Fate.UNCHECKED, ())})
    stoppages = {
        folder: why for folder in unchecked_in if (why := evidence.surroundings.folders[folder].stoppage(op_type))
    }
    if not calls:
        undetermined = {*evidence.unattributed, *evidence.possible_uses(op_type, whitelist)}
    return EntryEvidence(
        calls=tuple(sorted(calls)),
        idle_calls=tuple(sorted(calls - undetermined - {use.check.span for use in uses if use.check.excluded})),
        undetermined_calls=tuple(sorted(undetermined)),
        tests=tuple(sorted({use.file for use in uses})),
        backends=tuple(sorted({use.backend for use in uses})),
        excluded=excluded,
        where={name: tuple(sorted(folders[name][fate])) for name, fate in excluded.items()},
        obstacle=next(filter(None, obstacles), None),
        stoppages=stoppages,
        is_hiding=len(stoppages) < len(unchecked_in),
    )
