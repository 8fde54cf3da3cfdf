"""What the linter asks of a runner, and what it is told. These are pickled, so they hold nothing of numpy or Paddle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, Literal, Optional, Tuple, TypeVar

from no_grad_lint.gradcheck.outcomes import Description, Outcome
from no_grad_lint.gradcheck.trials import Trial

Answer = TypeVar("Answer", covariant=True)

CPU = "cpu"
PROTOCOL = 4  # of pickle; every Python that Paddle supports reads it


class Request(Generic[Answer]):
    """A request, whose parameter is the type of its answer. Any request may be answered with `Failed`."""

    needs_own_process: ClassVar[bool] = False


@dataclass(frozen=True)
class Failed:
    """What kept a request from its answer."""

    outcome: Outcome
    call: HarnessCall | None = None  # the check that was running, if one was
    missing_module: str | None = None


@dataclass(frozen=True)
class TestFileSpec:
    """One op in one test file, and how to run it. For a public function, `op_type` is its dotted name."""

    path: str
    op_type: str
    import_path: tuple[str, ...]
    timeout: float
    device: str  # on which the trials run
    package: str = ""
    checks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each method, with its leading parameters
    harness_classes: tuple[str, ...] = ()
    whitelist_modules: tuple[str, ...] = ()
    whitelist_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """A request about a test file. Jobs with the same `folder` are served by the same file's process."""

    file: TestFileSpec
    request: Request[object]
    folder: str  # the working directory
    bytecode_folder: str


@dataclass(frozen=True)
class Tests:
    """Some test methods of one class."""

    class_name: str
    methods: tuple[str, ...]


EXAMPLE = Tests("example", ())  # stands for a public function's docstring


@dataclass(frozen=True)
class Variable:
    """An input of an op test."""

    name: str
    slot: str  # the key in `self.inputs`, which the members of a list share
    shape: tuple[int, ...]
    dtype: str

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith(("float", "complex")) or self.dtype == "uint16"


@dataclass(frozen=True)
class CheckCall:
    """One gradient check, as seen by running a class up to it."""

    test: str
    variables: tuple[Variable, ...]
    attributes: Mapping[str, str]  # the kind of each value
    checked: tuple[str, ...]
    excluded: frozenset[str]
    api: str | None
    has_place: bool
    only_check_prim: bool


@dataclass(frozen=True)
class Load(Request[None]):
    """Import the test file."""


@dataclass(frozen=True)
class ListChecks(Request[Tuple[CheckCall, ...]]):
    """Tell what a class would check, without checking it."""

    tests: Tests


@dataclass(frozen=True)
class HarnessCall:
    """What a regression test needs to know of a call of the harness."""

    base: str  # the name of the test class
    checked: list[str]
    outputs: str  # as source
    excluded: list[str]
    literals: Mapping[str, str]  # the other keyword arguments, as source
    others: list[str]  # the keywords whose values cannot be written as source


@dataclass(frozen=True)
class HarnessRun:
    outcome: Outcome
    call: HarnessCall | None  # the last that was made


@dataclass(frozen=True)
class RunHarness(Request[HarnessRun]):
    """Run tests with the project's harness: as written, or with an input excluded or checked.

    A "control" checks what the exclusion would, but excludes nothing.
    """

    needs_own_process: ClassVar[bool] = True
    tests: Tests
    action: Literal["exclude", "check", "control"] | None = None
    input: str | None = None
    instead: tuple[str, ...] = ()  # what is checked, where the test checks only the input that is excluded
    with_stacks: bool = False


@dataclass(frozen=True)
class SampleChoice:
    """Which sample to make of a class's call of its API."""

    tests: Tests
    inputs: tuple[str, ...]  # the variables that may be differentiated
    device: str = CPU
    dtype: str | None = None  # None keeps the test's dtypes
    variant: str | None = None


@dataclass(frozen=True)
class SampleRequest(Request[Answer]):
    sample: SampleChoice

    @property
    def needs_fresh_process(self) -> bool:
        """Whether it must not run after a trial, which may have damaged the process."""
        return False


@dataclass(frozen=True)
class Describe(SampleRequest[Description]):
    """Evaluate a sample once."""


@dataclass(frozen=True)
class FindGradients(SampleRequest[Tuple[str, ...]]):
    """Name the inputs to which Paddle gives a gradient."""


@dataclass(frozen=True)
class ListVariants(SampleRequest[Tuple[str, ...]]):
    """Name a sample's variants."""

    kinds: tuple[str, ...]  # or groups of them; empty for all


@dataclass(frozen=True)
class Attempt(SampleRequest[Outcome]):
    """Run a trial."""

    trial: Trial
    afresh: bool = False  # and with native stacks

    @property
    def needs_fresh_process(self) -> bool:
        return self.afresh


@dataclass(frozen=True)
class FindSignOfDesign(SampleRequest[Optional[str]]):
    """Say how the test shows that an input's gradient is not meant to be the derivative, if it does."""

    input: str


@dataclass(frozen=True)
class Draft:
    """A script that has yet to be run."""

    definitions: list[str]
    body: str
    is_public: bool  # it needs nothing but Paddle's public API
    cause: str  # of the failure that it should end in


@dataclass(frozen=True)
class Drafts:
    drafts: list[Draft]  # the plainest first
    obstacle: str  # why there is no script, should none of them fail as it ought to


@dataclass(frozen=True)
class WriteDrafts(SampleRequest[Drafts]):
    """Write scripts for a failing trial."""

    trial: Trial
    outcome: Outcome
    may_try: bool = True  # whether the process can afford to run the trial, to make the scripts small

    @property
    def needs_fresh_process(self) -> bool:
        return True


@dataclass(frozen=True)
class RunScript(Request[Outcome]):
    """Run a script, with nothing of the tests on its path."""

    needs_own_process: ClassVar[bool] = True
    text: str


@dataclass(frozen=True)
class Installation:
    version: str | None  # None if there is no Paddle, which a harness need not use
    devices: tuple[str, ...] = ()
    variant_kinds: tuple[str, ...] = ()  # and their groups
    built_for: tuple[str, ...] = ()  # "gpu" or "xpu", whether or not there is a card


@dataclass(frozen=True)
class Identify(Request[Installation]):
    """Tell which Paddle this is."""

    needs_own_process: ClassVar[bool] = True


@dataclass(frozen=True)
class PublicFunction:
    """A function, a layer's class, or a method of another class."""

    name: str  # dotted
    path: str  # of its source, or its name again if it has none
    identity: str  # the same under each of its names
    assertion: str  # the line that would check it in a test
    is_of_class: bool = False


@dataclass(frozen=True)
class ListFunctions(Request[Tuple[PublicFunction, ...]]):
    """Name what a dotted name stands for: a module's public members, a class's methods, or just itself."""

    needs_own_process: ClassVar[bool] = True
    name: str


@dataclass(frozen=True)
class ExampleInputs:
    inputs: tuple[str, ...]
    is_complex: bool


@dataclass(frozen=True)
class ReadExample(Request[ExampleInputs]):
    """Run a public function's example, up to its first call with float tensors."""
