"""What the analyzer learns from a file. Facts hold no syntax and no verdicts, so they can be cached."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from no_grad_lint.model.spans import Remark as Remark
from no_grad_lint.model.spans import Span as Span

Names = tuple[str, ...]
# Whether a run gets to a call. One that is "cut off" stands after a call to `skipTest`, so no runner can turn it on.
Reach = Literal["may run", "skipped", "cut off"]
DodgeKind = Literal["emptied-test", "skip_check_grad_ci", "no_need_check_grad", "only_check_prim"]


@dataclass(frozen=True, slots=True)
class Input:
    """One key of a test's `self.inputs`."""

    name: str
    parts: Names | None = ()  # the sub-names of a list input; None when undetermined
    dtype: str | None = None
    optional: bool = False  # added under an `if`
    present: bool = True  # False on the side of an undecidable `if` that leaves it out

    @property
    def variables(self) -> Names:
        """The names by which a check refers to this input."""
        return self.parts or (self.name,)


@dataclass(frozen=True, slots=True)
class NoGradSet:
    """A `no_grad_set` argument that is not known to be None."""

    form: Literal["collection", "doubtful", "string", "unknown"]  # doubtful: a collection, if a run gets here as seen
    names: Names | None = None  # None when undetermined
    word: str | None = None  # the bare string, or the one that `set()` split into letters
    reason: str = ""  # why the value, its names or the way here are undetermined
    origin: Span | None = None


@dataclass(frozen=True, slots=True)
class Setting:
    """Where and how closely a check compares, as its source has it. None stands for undetermined."""

    devices: Names = ("cpu", "gpu")  # of "cpu", "gpu", "xpu" and "custom"; only "cpu" is always there
    dtype: str | None = None  # as the harness infers it, with "bfloat16" for uint16
    max_relative_error: float | None = 0.005  # as passed; the harness may overrule it
    atol: float | None = 1e-5
    is_xpu: bool = False  # made through `XPUOpTest`, which has rules of its own
    conditions: tuple[Remark, ...] = ()  # the skips and branches that hang on something other than the device
    obstacle: Remark | None = None  # why it never counts: "`test_grad` is skipped"


@dataclass(frozen=True)
class GradCheck:
    """One call that reaches the harness, with one combination of values. None stands for undetermined."""

    span: Span  # the method's name, in the call where the author passes the value
    call: Span  # that whole call
    op_type: str | None
    inputs: tuple[Input, ...] | None
    outputs: Names
    checked: Names | None
    no_grad_set: NoGradSet | None  # here None is Python's None
    bfloat16: bool  # known to be
    test: str = ""  # the name of the test method that makes it; empty in `setUp`
    op_origin: Span | None = None
    op_unset: bool = False  # the class has no `op_type` at all, as in an abstract base
    shifted: bool = False  # a place stands where `inputs_to_check` should
    setting: Setting = Setting()
    reach: Reach = "may run"

    @property
    def malformed(self) -> bool:
        return self.no_grad_set is not None and (self.shifted or self.no_grad_set.form == "string")

    @cached_property
    def inputs_are_known(self) -> bool:
        return self.inputs is not None and all(each.parts is not None for each in self.inputs)

    @property
    def names_are_known(self) -> bool:
        return self.no_grad_set is None or self.no_grad_set.names is not None

    @property
    def named(self) -> Names:
        """The names in the set, as far as they are known."""
        return (self.no_grad_set and not self.malformed and self.no_grad_set.names) or ()

    @cached_property
    def excluded(self) -> frozenset[str]:
        """The input variables that get no gradient."""
        are_letters = self.no_grad_set is not None and self.no_grad_set.word is not None
        return self._variables(self.named, not (self.inputs_are_known or are_letters))

    @cached_property
    def compared(self) -> frozenset[str]:
        """The input variables whose gradient is really compared."""
        checked = () if self.malformed else self.checked or ()
        return self._variables(checked, not self.inputs_are_known) - self.excluded

    def input_of(self, name: str) -> Input | None:
        return next((each for each in self.inputs or () if name in (each.name, *each.variables)), None)

    def _variables(self, names: Names, take_unknown: bool) -> frozenset[str]:
        found = {name for name in names if not self.input_of(name)} if take_unknown else set()
        for each in self.inputs or ():
            found.update(each.variables if each.name in names else set(each.variables).intersection(names))
        return frozenset(found)


@dataclass(frozen=True, slots=True)
class OpUnderTest:
    """An op and its inputs, as `setUp` leaves them."""

    op_type: str
    inputs: tuple[Input, ...] | None


@dataclass(frozen=True, slots=True)
class OpClass:
    """A concrete operator test class."""

    name: str  # as the module's globals hold it
    span: Span
    checks: tuple[GradCheck, ...]
    subjects: tuple[OpUnderTest, ...]  # where it has no checks to tell them

    @property
    def sightings(self) -> tuple[GradCheck | OpUnderTest, ...]:
        return (*self.checks, *self.subjects)

    @property
    def op_types(self) -> set[str]:
        return {each.op_type for each in self.sightings if each.op_type}


@dataclass(frozen=True, slots=True)
class IgnoreComment:
    span: Span
    rules: Names  # as written; empty when the comment is malformed


@dataclass(frozen=True, slots=True)
class PlainCall:
    """A call that might pass a set, whether or not a test reaches it."""

    span: Span
    call: Span


@dataclass(frozen=True, slots=True)
class Doubt:
    """A place at which a set may be passed in a way that was not followed."""

    span: Span
    reason: str  # ends the sentence "That depends on ..."
    reach: Reach = "may run"  # "skipped" also where the test is no op test
    op_type: str | None = None  # known only where the call was followed, but not to the harness


@dataclass(frozen=True, slots=True)
class DeadCheck:
    """A call to a check that none of its file's tests reaches."""

    cause: Remark
    is_redundant: bool = False  # its test checks the same inputs by other calls, as in the other arm of an `if`


@dataclass(frozen=True, slots=True)
class Dodge:
    """A way in which a test gets out of a gradient check."""

    kind: DodgeKind
    span: Span
    owner: str  # the dotted name of the class or function that holds it
    op_types: Names


@dataclass(frozen=True, slots=True)
class HigherOrderCheck:
    """A call to `gradient_checker`."""

    span: Span
    function: str
    order: int
    api: str | None
    inputs: Names | None
    input_count: int = 0  # the tensors that it varies, named or not
    runs: bool = False  # a test that is not always skipped gets to it, and fails if it does
    op_type: str | None = None  # of the op test that makes it, if one does


@dataclass(frozen=True, slots=True)
class ResolvedImport:
    """How an import was resolved. `path` is None when no project module answers to it."""

    importer: str
    module: str
    path: str | None


@dataclass(frozen=True, slots=True)
class FileFacts:
    """Everything known of one file. Spans may lie in the modules that it imports."""

    classes: tuple[OpClass, ...] = ()
    whitelist_edits: tuple[Remark, ...] = ()
    limits: tuple[Doubt, ...] = ()
    skipped_sets: tuple[Doubt, ...] = ()  # those that a class which skips itself never gets to
    lost_checks: tuple[Remark, ...] = ()  # where a check that passes no set may run in a way that was not followed
    unreadable: tuple[Remark, ...] = ()
    ignores: tuple[IgnoreComment, ...] = ()
    plain_calls: tuple[PlainCall, ...] = ()
    claimed: tuple[Span, ...] = ()  # the plain calls, in any file, that this file's tests account for
    dead_checks: tuple[DeadCheck, ...] = ()
    dodges: tuple[Dodge, ...] = ()
    higher_order: tuple[HigherOrderCheck, ...] = ()
    imports: tuple[ResolvedImport, ...] = ()
