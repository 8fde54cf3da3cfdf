"""Takes a call, and its variants, through the trials that an assertion asks for."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.examination import Host, examine, examine_variant, refusal_in
from no_grad_lint.gradcheck.hosts import host_for
from no_grad_lint.gradcheck.outcomes import Description, Omission, Outcome
from no_grad_lint.gradcheck.progress import Progress
from no_grad_lint.gradcheck.result import Call, Result
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.trials import Trial
from no_grad_lint.gradcheck.variants.table import variants_of
from no_grad_lint.gradcheck.variants.variant import Variant


@dataclass(frozen=True)
class Inspection:
    """What an assertion asks for."""

    name: str
    sample: Sample
    prepare: Callable[[], Sample]  # returns the sample prepared, and may run in another process
    trials: Collection[str]
    variant_kinds: Collection[str] | None  # None for no variants, and empty for all kinds
    known: Sequence[str]
    timeout: float
    isolate: bool

    def run(self) -> Result | Outcome:
        """Return the result, or the outcome of a call that fails before it is differentiated."""
        progress = Progress(self.name)
        # Without isolation, the terminal belongs to the user's `print` and debugger.
        with progress.shown() if self.isolate else contextlib.nullcontext():
            host = host_for(self.sample, self.prepare, self.timeout, is_local=None if self.isolate else True)
            with contextlib.closing(host):
                description = host.describe()
                if isinstance(description, Outcome):
                    return description
                outcomes = examine(_Announced(host, progress), description, self.trials)
            result = Result(self.name, self.known, Call(outcomes), description.omissions)
            if self.variant_kinds is None:
                return result
            return self._with_variants(result, progress, is_local=host.is_local)

    def _with_variants(self, result: Result, progress: Progress, *, is_local: bool) -> Result:
        calls = []
        refused = {}
        omissions = list(result.omissions)
        for name, variant in variants_of(self.sample, self.variant_kinds or ()).items():
            prepare = functools.partial(self._prepare_variant, variant)
            with contextlib.closing(host_for(self.sample, prepare, self.timeout, is_local=is_local)) as host:
                description = host.describe()
                if isinstance(description, Description):
                    announced = _Announced(host, progress, f"{name}, ")
                    outcomes = examine_variant(announced, description, self.trials, result.given.outcomes, shown=())
                    if refusal := refusal_in(outcomes):
                        refused[name] = refusal
                        continue
                    calls.append(Call(outcomes, name, description.shapes))
                    omissions += (it for each in outcomes.values() for it in each.omissions if not it.is_required)
                elif description.verdict == "error":
                    refused[name] = description.detail.partition("Refused: ")[2] or description.detail
                elif description.cause == diagnosis.DEVICE_FAILURE:  # and this process cannot start the device again
                    reason = f"could not run: {description.detail}"
                    remedy = "Choose other kinds with `vary=[...]`"
                    omissions.append(Omission(f"the variant `{name}`, and each after it,", reason, remedy))
                    break
                else:
                    omissions.append(Omission(f"the forward of the variant `{name}`", f"fails: {description.detail}"))
        omissions += self._idle_kinds({call.variant for call in calls})
        return replace(result, omissions=omissions, variants=calls, refused=refused)

    def _idle_kinds(self, tried: set[str]) -> Iterator[Omission]:
        for kind in self.variant_kinds or ():
            if tried.isdisjoint(variants_of(self.sample, [kind])):
                yield Omission(f"`{kind}`", "gives no variant that the function accepts")

    def _prepare_variant(self, variant: Variant) -> Sample:
        return variant.prepared(self.prepare())


@dataclass(frozen=True)
class _Announced:
    """A host that tells the progress line of each trial."""

    host: Host
    progress: Progress
    prefix: str = ""

    def describe(self) -> Description | Outcome:
        return self.host.describe()

    def attempt(self, trial: Trial, *, afresh: bool = False) -> Outcome:
        self.progress.step = f"{self.prefix}{trial}"
        return self.host.attempt(trial, afresh=afresh)
