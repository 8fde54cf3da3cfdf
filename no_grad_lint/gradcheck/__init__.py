"""Checks the gradients of a function. It needs only Paddle, numpy and Python 3.8.

A *sample* is one call: a function and its arguments, each tensor with its dtype, device and layout. A *trial* is one
way to differentiate a sample, such as with an input frozen, and it ends in an *outcome*. The gradient that is *judged*
is the one that Paddle computes for the sample as it is. A *reference*, as a rule the same call in float64 on the CPU,
says what it should be.

    assertion     `assert_gradients` and `assert_op_gradients`
    inspection    takes their call and its variants through the trials, to a `result`, and shows its `progress`
    hosts         where a checker runs: in forked processes, or in this one
    checker       does one trial on one sample, and turns what Paddle raises into an outcome
    omissions     says what the trials will leave out
    op_tests/     makes a sample of one of Paddle's op tests
    variants/     derives other samples from one, such as with an empty axis
    judging/      holds a gradient against its reference
    running/      samples, and how Paddle evaluates and differentiates them
    numerics/     differences and their errors; it knows only numpy

These need neither Paddle nor numpy, so `probe` uses them in the linter's own Python:

    account       how each thing ended that was asked for; whether a run passes is decided here
    examination   chooses the trials, puts them in order, and repeats those that fail
    diagnosis     reads Paddle's errors and native stacks
    isolation     worker processes, whose crash or hang is an answer
    reasons       why a comparison may be inconclusive
    trials, outcomes

To add a trial, add a row to `trials.KINDS`. The checker, the command line and the scripts of `--repro` all go by it.
"""

from no_grad_lint.gradcheck.assertion import assert_gradients, assert_op_gradients

__all__ = ["assert_gradients", "assert_op_gradients"]
