"""NG011 reports a gradient kernel that uses an output which is null when an input is frozen."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from no_grad_lint.evidence.findings import finding_at_span
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Remark, UnguardedOutput
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import quoted
from no_grad_lint.source.files import relative

_KERNEL = """\
void ScaleGradKernel(const Context& dev_ctx, const DenseTensor& dout, DenseTensor* dx, DenseTensor* dy) {{
  if (dx) dev_ctx.template Alloc<T>(dx);
  {guard}dev_ctx.template Alloc<T>(dy);
}}
PD_REGISTER_KERNEL(scale_grad, CPU, ALL_LAYOUT, phi::ScaleGradKernel, float) {{}}"""

RULE = RuleInfo(
    "NG011",
    "unguarded-output",
    "warning",
    title="a gradient kernel uses an output that may be null",
    what="A gradient kernel dereferences or allocates an output on a path where nothing has tested it, and its op has "
    "another differentiable input, or the output is an item of a list. Helpers in the project's headers are followed. "
    "Of a pointer that goes into other code nothing is said.",
    why="Paddle passes a null pointer for the gradient of an input that has `stop_gradient=True`. The kernel then "
    "crashes, or raises an error, as soon as a user freezes that input.",
    example=_KERNEL.format(guard=""),
    instead=_KERNEL.format(guard="if (dy) "),
    remedy="Compute each gradient only if its pointer is not null. An ignore comment starts with `//` here.",
    language="cpp",
)


def check(evidence: Evidence) -> Iterator[Finding]:
    for path, facts in evidence.facts.items():
        for output in facts.unguarded_outputs:
            help = f"guard it with {code_span(f'if ({output.variable})')}"
            if tests := evidence.policy(path).tests_folder_of(output.registration.path):
                help += f"; to confirm the fault, run {code_span(_probe_command(output, tests))}"
            related = [Remark(output.registration, "the kernel is registered here")]
            if output.dereference != output.span:
                related.insert(0, Remark(output.dereference, "it is dereferenced here"))
            finding = finding_at_span(RULE, path, output.span, _describe(output), help)
            yield replace(finding, op_type=output.op_type, related=tuple(related))


def _describe(output: UnguardedOutput) -> str:
    frozen = quoted(output.frozen)
    if output.is_item:
        frozen = f"an item of {frozen}"
    verb = "are" if len(output.frozen) > 1 else "is"
    kernel = f"{code_span(output.kernel)} of {code_span(output.op_type)} on {output.backend}"
    return f"{kernel} uses {code_span(output.variable)}, which is null when {frozen} {verb} frozen"


def _probe_command(output: UnguardedOutput, tests: str) -> str:
    trial = "frozen" if output.order == 1 else "second-frozen"
    words = ["no-grad-lint", "probe", relative(tests), "--op", output.op_type, "--jacobian", "--trial", trial]
    if output.device != "cpu":
        words += ["--device", output.device]
    return shlex.join(words)
