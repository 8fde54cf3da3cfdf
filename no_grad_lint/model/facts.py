"""Defines what the analyzer learns from a file. Facts hold no syntax and no verdicts, so they can be cached.

The *harness* is Paddle's `OpTest` and the modules around it. A *check* is a call to one of its methods that compare
gradients, such as `check_grad`. A *set* is the `no_grad_set` argument of a check. A *list input* is an input that is
given as a list of `(name, array)`, and those names are its *sub-names*.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from no_grad_lint.model.spans import Remark as Remark
from no_grad_lint.model.spans import Span as Span

Names = tuple[str, ...]
# Whether a run gets to a call. One that is "cut off" stands after a call to `skipTest`, so no runner can turn it on.
Reach = Literal["may run", "skipped", "cut off"]
OptOutKind = Literal["emptied-test", "skip_check_grad_ci", "no_need_check_grad", "only_check_prim"]


@dataclass(frozen=True)
class Input:
    """One key of a test's `self.inputs`."""

    name: str
    parts: Names | None = ()  # the sub-names of a list input; None when undetermined
    dtype: str | None = None
    optional: bool = False  # added under an `if`
    present: bool = True  # False on the side of an undecidable `if` that leaves it out

    @property
    def variables(self) -> Names:
        """Return the names by which a check refers to this input: its sub-names, or else its own name."""
        return self.parts or (self.name,)


@dataclass(frozen=True)
class NoGradSet:
    """A `no_grad_set` argument that is not known to be None."""

    # "doubtful" is a collection on a path that no run is known to take.
    form: Literal["collection", "doubtful", "string", "unknown"]
    names: Names | None = None  # None when undetermined
    word: str | None = None  # the bare string, or the one that `set()` split into letters
    reason: str = ""  # why the value, its names or the path to the call are undetermined
    origin: Span | None = None  # where the value is written


@dataclass(frozen=True)
class Setting:
    """The devices, dtype and tolerances with which a check runs. None stands for undetermined."""

    devices: Names = ("cpu", "gpu")  # of "cpu", "gpu", "xpu" and "custom"; only "cpu" is always there
    dtype: str | None = None  # as the harness infers it, with "bfloat16" for uint16
    max_relative_error: float | None = 0.005  # as passed; the harness may overrule it
    atol: float | None = 1e-5
    is_xpu: bool = False  # made through `XPUOpTest`, which has rules of its own
    conditions: tuple[Remark, ...] = ()  # the skips and branches that depend on something other than the device
    obstacle: Remark | None = None  # why the check never counts: "`test_grad` is skipped"
    # The flags such as `check_pir`. One that is undetermined, that the harness lacks or that it ignores is in neither.
    modes_on: Names = ()
    modes_off: Names = ()


@dataclass(frozen=True)
class GradCheck:
    """A check, as it runs with one combination of values. None stands for undetermined.

    One call in the source gives several of these if it may run with several ops, sets or inputs.
    """

    span: Span  # the method's name, in the call where the author passes the value
    call: Span  # that whole call
    op_type: str | None
    inputs: tuple[Input, ...] | None
    outputs: Names
    checked: Names | None  # `inputs_to_check`
    no_grad_set: NoGradSet | None  # here None means that the argument is None or left out
    bfloat16: bool  # True only if the test is known to be a bfloat16 one
    test: str = ""  # the name of the test method that makes it; empty in `setUp`
    op_origin: Span | None = None  # where the op type is written
    op_unset: bool = False  # the class has no `op_type` at all, as in an abstract base
    shifted: bool = False  # a Paddle `Place` stands where `inputs_to_check` should
    setting: Setting = Setting()
    reach: Reach = "may run"
    differentiated: Names | None = None  # `output_names`
    unpaired: Names = ()  # the names in `inputs_to_check` past the end of `user_defined_grads`, which are not compared
    api: str | None = None  # the test's `python_api`, if that is one of Paddle's functions

    @property
    def malformed(self) -> bool:
        """Tell whether the call passes a set, but as a bare string or with its arguments shifted by one."""
        if self.no_grad_set is None:
            return False
        return self.shifted or self.no_grad_set.form == "string"

    @property
    def is_doubtful(self) -> bool:
        """Tell whether the call passes a set on a path that no run is known to take."""
        return self.no_grad_set is not None and self.no_grad_set.form == "doubtful"

    @cached_property
    def inputs_are_known(self) -> bool:
        """Tell whether the name of every input is determined, and so is every sub-name of a list input."""
        if self.inputs is None:
            return False
        return all(op_input.parts is not None for op_input in self.inputs)

    @property
    def names_are_known(self) -> bool:
        """Tell whether the names in the set are determined. They are if there is no set."""
        return self.no_grad_set is None or self.no_grad_set.names is not None

    @property
    def named(self) -> Names:
        """Return the names in the set, or an empty tuple if they are undetermined or the call is malformed."""
        if self.no_grad_set is None or self.malformed:
            return ()
        return self.no_grad_set.names or ()

    @cached_property
    def excluded(self) -> frozenset[str]:
        """Return the input variables that the set excludes from the gradient."""
        names_are_letters = self.no_grad_set is not None and self.no_grad_set.word is not None  # `set("Bias")`
        may_name_unknown_inputs = not self.inputs_are_known and not names_are_letters
        return self._variables_named(self.named, keep_unmatched=may_name_unknown_inputs)

    @cached_property
    def compared(self) -> frozenset[str]:
        """Return the input variables whose gradient is really compared: those checked, paired and not excluded."""
        if self.malformed or not self.checked:
            return frozenset()
        paired = tuple(name for name in self.checked if name not in self.unpaired)
        return self._variables_named(paired, keep_unmatched=not self.inputs_are_known) - self.excluded

    def input_of(self, name: str) -> Input | None:
        """Return the input that has this name or sub-name, if there is one."""
        for op_input in self.inputs or ():
            if name == op_input.name or name in op_input.variables:
                return op_input
        return None

    def place_of(self, variable: str) -> tuple[str, int]:
        """Return the input that a variable belongs to and its position there. If unknown, it is an input itself."""
        declared = self.input_of(variable)
        return (declared.name, declared.variables.index(variable)) if declared else (variable, 0)

    def _variables_named(self, names: Names, *, keep_unmatched: bool) -> frozenset[str]:
        """Return the input variables that these names refer to. A list input's name refers to all of its variables.

        With `keep_unmatched`, a name that matches no known input is taken for a variable too.
        """
        variables: set[str] = set()
        if keep_unmatched:
            variables.update(name for name in names if self.input_of(name) is None)
        for op_input in self.inputs or ():
            if op_input.name in names:
                variables.update(op_input.variables)
            else:
                variables.update(set(op_input.variables).intersection(names))
        return frozenset(variables)


@dataclass(frozen=True)
class OpUnderTest:
    """An op and its inputs, as `setUp` leaves them."""

    op_type: str
    inputs: tuple[Input, ...] | None


@dataclass(frozen=True)
class OpClass:
    """A concrete operator test class."""

    name: str  # as the module's globals hold it
    span: Span
    checks: tuple[GradCheck, ...]
    subjects: tuple[OpUnderTest, ...]  # what it tests, where it has no checks that say so

    @property
    def sightings(self) -> tuple[GradCheck | OpUnderTest, ...]:
        """Return the class's checks and subjects together, since each tells of an op and its inputs."""
        return (*self.checks, *self.subjects)

    @property
    def op_types(self) -> set[str]:
        return {sighting.op_type for sighting in self.sightings if sighting.op_type}


@dataclass(frozen=True)
class IgnoreComment:
    """A comment that asks the linter to ignore some rules at a call."""

    span: Span
    rules: Names  # as written; empty when the comment is malformed


@dataclass(frozen=True)
class UnguardedOutput:
    """A use, in a gradient kernel, of an output that is null when some inputs are frozen."""

    span: Span  # in the kernel's own code, where the guard belongs
    variable: str  # as it is spelled there
    dereference: Span  # the same place, or one in a shared helper
    registration: Span
    kernel: str
    op_type: str
    backend: str
    family: str  # its name
    device: str  # as `probe --device` takes it
    order: int
    frozen: Names
    is_item: bool  # the output is an item of a list


@dataclass(frozen=True)
class PossibleSetCall:
    """A call that might pass a set, whether or not a test reaches it."""

    span: Span  # the method's name
    call: Span  # the whole call


@dataclass(frozen=True)
class Doubt:
    """A place at which a set may be passed in a way that the analyzer could not follow."""

    span: Span
    reason: str  # ends the sentence "That depends on ..."
    reach: Reach = "may run"  # "skipped" also where the test is no op test
    op_type: str | None = None  # known only where the call was followed, but not to the harness


@dataclass(frozen=True)
class MissingBase:
    """A base of an op test that comes from a module which cannot be found. It may pass a set for any op."""

    module: str
    span: Span  # the class that names it as a base
    test: Remark  # the op test's place and name


@dataclass(frozen=True)
class DeadCheck:
    """A call to a check that none of its file's tests reaches."""

    cause: Remark
    is_redundant: bool = False  # its test checks the same inputs by other calls, as in the other arm of an `if`


@dataclass(frozen=True)
class OptOut:
    """A place at which a test opts out of a gradient check."""

    kind: OptOutKind
    span: Span
    owner: str  # the dotted name of the class or function that holds it
    op_types: Names
    classes: Names = ()  # the op tests that it applies to


@dataclass(frozen=True)
class FunctionCheck:
    """A call that checks a Python function: to Paddle's `gradient_checker`, or to `assert_gradients`.

    A comparison by hand is one too. Its call is that which takes the gradient, such as `backward`.
    """

    span: Span
    function: str
    order: int  # of the derivative
    setting: Setting  # with `rtol` for `max_relative_error`
    api: str | None = None  # the Paddle function that computed the output; None when undetermined
    inputs: Names | None = None  # the names of the tensors that it varies; None when undetermined
    input_count: int = 0  # the tensors that it varies, named or not
    op_type: str | None = None  # of the op test that makes it, if one does
    cls: str = ""  # the class and the test that make it; empty if none gets to it
    test: str = ""
    is_by_hand: bool = False


@dataclass(frozen=True)
class ResolvedImport:
    """An import and the file that it resolves to. `path` is None when it is no module of the project."""

    importer: str
    module: str
    path: str | None


@dataclass(frozen=True)
class FileFacts:
    """Everything known of one file. Spans may lie in the modules that it imports."""

    classes: tuple[OpClass, ...] = ()
    whitelist_edits: tuple[Remark, ...] = ()
    doubts: tuple[Doubt, ...] = ()  # where a set may be passed in a way that was not followed
    missing_bases: tuple[MissingBase, ...] = ()
    skipped_sets: tuple[Doubt, ...] = ()  # the sets that a class which skips itself never gets to
    lost_checks: tuple[Remark, ...] = ()  # where a check that passes no set may run in a way that was not followed
    unreadable: tuple[Remark, ...] = ()
    ignores: tuple[IgnoreComment, ...] = ()
    possible_set_calls: tuple[PossibleSetCall, ...] = ()
    claimed: tuple[Span, ...] = ()  # the possible set calls, in any file, that this file's tests account for
    dead_checks: tuple[DeadCheck, ...] = ()
    opt_outs: tuple[OptOut, ...] = ()
    function_checks: tuple[FunctionCheck, ...] = ()
    plain_classes: Names = ()  # the module's own classes that are known not to be op tests
    imports: tuple[ResolvedImport, ...] = ()
    unguarded_outputs: tuple[UnguardedOutput, ...] = ()  # of a kernel's source file

    @property
    def may_hide_checks(self) -> bool:
        """Tell whether the tests may make checks that are not among these facts."""
        return bool(self.doubts or self.lost_checks or self.missing_bases)
