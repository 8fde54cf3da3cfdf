"""Sums up what the tests say about one whitelist entry, whether it exists or is being asked for."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from no_grad_lint.evidence.coverage import GradientStatus, InputCoverage, how_to_check, worst_status
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Names, Remark, Span
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.project.config import Config
from no_grad_lint.source.files import relative

# `audit` lists entries in this order, the most urgent first.
EntryStatus = Literal[
    "not-run",  # an excluded input is at most compared by hand, because none of the op's checks in that folder counts
    "hides-gradient",  # an excluded input is unchecked, although other checks of the op count
    "unused",  # no test passes a set
    "no-effect",  # the sets exclude no input
    "unknown",  # the analysis could not tell
    "non-differentiable",  # no excluded input has a gradient
    "complementary",  # another test checks each excluded input that has a gradient
]


@dataclass(frozen=True)
class EntryEvidence:
    """How an op's tests use `no_grad_set`. An input is checked "elsewhere" if a test in the same folder checks it."""

    calls: tuple[Span, ...]  # the calls that pass a set
    calls_excluding_nothing: tuple[Span, ...]  # those that exclude no input
    stray_names: Names  # the names in those calls' sets, which are no inputs
    undetermined_calls: tuple[Span, ...]  # calls whose set is undetermined; if `calls` is empty, possible calls
    tests: Names  # the files that make the calls
    backends: Names  # the folders of those files
    excluded: dict[str, GradientStatus]  # each excluded input, with its worst status in any folder
    worst_folders: dict[str, Names]  # each excluded input, with the folders in which it has that status
    by_hand: Names  # the inputs that in those folders are only compared by hand
    input_obstacle: Remark | None  # what keeps a check of an unchecked input from counting
    folder_obstacles: dict[str, Remark]  # why none of the op's checks counts, where an input suffers from that
    hides_gradient: bool  # an input is unchecked in a folder in which some check of the op counts

    @property
    def status(self) -> EntryStatus:
        """Return the verdict on the entry, going by its least reassuring excluded input."""
        input_statuses = set(self.excluded.values())
        if GradientStatus.UNCHECKED in input_statuses:
            return "hides-gradient" if self.hides_gradient else "not-run"
        if self.folder_obstacles:
            return "not-run"
        if self.undetermined_calls or GradientStatus.UNKNOWN in input_statuses:
            return "unknown"
        if GradientStatus.CHECKED in input_statuses:
            return "complementary"
        if input_statuses:
            return "non-differentiable"
        if self.calls:
            return "no-effect"
        return "unused"

    @property
    def is_harmless(self) -> bool:
        """Tell whether the tests exclude some input, and it is known that no gradient goes unchecked as a result."""
        return self.status in ("complementary", "non-differentiable")

    def recommended_list(self, config: Config) -> str | None:
        """Return the list on which the entry belongs, or None if the config bars new entries from that list."""
        if self.is_harmless:
            return PERMANENT_LIST
        if config.close_need_to_fix:
            return None
        return TEMPORARY_LIST

    @property
    def unchecked_inputs(self) -> list[str]:
        return self._inputs_with(GradientStatus.UNCHECKED)

    @property
    def remedy(self) -> str | None:
        """Return advice on getting the unchecked inputs checked, or None if there are none."""
        if self.status == "not-run":
            folder, obstacle = next(iter(self.folder_obstacles.items()))
            return f"get its tests in {relative(folder)}/ to run: {obstacle.text}"
        unchecked = self.unchecked_inputs
        if not unchecked:
            return None
        folders = dict.fromkeys(folder for name in unchecked for folder in self.worst_folders[name])
        where = "" if list(folders) == [os.getcwd()] else f" in {_list_folders(folders)}"
        return how_to_check(quoted(unchecked) + where, self.input_obstacle)

    def describe(self) -> str:
        """Return the evidence in words, as clauses that semicolons separate."""
        if not self.calls:
            if self.undetermined_calls:
                return f"no test uses it, but {count(len(self.undetermined_calls), 'call')} may"
            return "no test uses it"

        if self.status == "not-run":
            clauses = [
                f"none of its checks in {relative(folder)}/ counts: {obstacle.text}"
                for folder, obstacle in self.folder_obstacles.items()
            ]
            clauses += [f"only a comparison by hand is left for {quoted(self.by_hand)}"] if self.by_hand else []
        else:
            clauses = self._describe_inputs()
            if self.input_obstacle:
                clauses.append(self.input_obstacle.text)

        all_uses = count(len(self.calls), "use")
        if self.calls_excluding_nothing:
            verb = "excludes" if len(self.calls_excluding_nothing) == 1 else "exclude"
            clauses.append(f"{len(self.calls_excluding_nothing)} of {all_uses} {verb} nothing")
        if self.undetermined_calls:
            clauses.append(f"the names in {len(self.undetermined_calls)} of {all_uses} cannot be determined")
        return "; ".join(clauses)

    def _describe_inputs(self) -> list[str]:
        """Return a clause for each group of excluded inputs that have the same status in the same folders."""
        inputs_by_phrase: defaultdict[str, list[str]] = defaultdict(list)
        for status in GradientStatus:
            for name in self._inputs_with(status):
                phrase = "only compared by hand" if name in self.by_hand else status.value
                if status is not GradientStatus.NO_GRADIENT:
                    phrase += f" in {_list_folders(self.worst_folders[name])}"
                inputs_by_phrase[phrase].append(name)

        clauses = []
        for phrase, names in inputs_by_phrase.items():
            verb = "is" if len(names) == 1 else "are"
            clauses.append(f"{quoted(names)} {verb} {phrase}")
        return clauses

    def _inputs_with(self, status: GradientStatus) -> list[str]:
        return [name for name in self.excluded if self.excluded[name] is status]


def entry_evidence(evidence: Evidence, op_type: str, whitelist: str | None = None) -> EntryEvidence:
    """Sum up how an op's tests use `no_grad_set`. Given the path of a `whitelist`, count only the tests it judges."""
    uses = [use for use in evidence.set_uses_by_op.get(op_type, ()) if _is_governed_by(use, whitelist)]
    calls = {use.check.span for use in uses}
    excluding_calls = {use.check.span for use in uses if use.check.excluded}
    if calls:
        undetermined_calls = {use.check.span for use in uses if not (use.check.names_are_known or use.check.malformed)}
    else:
        undetermined_calls = {*evidence.unattributed, *evidence.possible_uses(op_type, whitelist)}

    cells: defaultdict[str, dict[str, InputCoverage]] = defaultdict(dict)  # by variable, then by folder
    for use in sorted(uses, key=lambda use: use.backend):
        for name in use.check.excluded:
            if use.backend not in cells[name] or cells[name][use.backend].status is GradientStatus.UNKNOWN:
                cells[name][use.backend] = evidence.coverage_of(use, name)
    excluded = {name: worst_status(cell.status for cell in cells[name].values()) for name in sorted(cells)}
    worst = {name: {at: cell for at, cell in cells[name].items() if cell.status is excluded[name]} for name in excluded}
    unchecked = [worst[name] for name in excluded if excluded[name] is GradientStatus.UNCHECKED]
    unchecked_folders = {folder for row in unchecked for folder in row}
    by_hand = {name: [at for at, cell in row.items() if cell.is_only_by_hand] for name, row in worst.items()}
    folder_obstacles = {}
    for folder in sorted(unchecked_folders.union(*by_hand.values())):
        if obstacle := evidence.surroundings.in_folder(folder).op_obstacle(op_type, uses[0].policy):
            folder_obstacles[folder] = obstacle

    return EntryEvidence(
        calls=tuple(sorted(calls)),
        calls_excluding_nothing=tuple(sorted(calls - undetermined_calls - excluding_calls)),
        stray_names=tuple(sorted({name for use in uses if not use.check.excluded for name in _spell_set(use)})),
        undetermined_calls=tuple(sorted(undetermined_calls)),
        tests=tuple(sorted({use.file for use in uses})),
        backends=tuple(sorted({use.backend for use in uses})),
        excluded=excluded,
        worst_folders={name: tuple(by_hand[name] or row) for name, row in worst.items()},
        by_hand=tuple(filter(by_hand.get, by_hand)),
        input_obstacle=next((cell.obstacle for row in unchecked for cell in row.values() if cell.obstacle), None),
        folder_obstacles=folder_obstacles,
        hides_gradient=not unchecked_folders.issubset(folder_obstacles),
    )


def _spell_set(use: Use) -> Names:
    """Return the names in a call's set, or the `set("Ids")` that made letters of one."""
    given = use.check.no_grad_set
    return (f'set("{given.word}")',) if given and given.word else use.check.named


def _list_folders(folders: Iterable[str]) -> str:
    return listing((f"{relative(folder)}/" for folder in folders), most=4)


def _is_governed_by(use: Use, whitelist: str | None) -> bool:
    """Tell whether a use is known to be judged by the whitelist at a path. None stands for any whitelist."""
    return use.policy.choice.is_tied and whitelist in (None, use.policy.whitelist.path)
