"""Puts a machine together from the tables of handlers and models."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.builtins import BUILTINS
from no_grad_lint.analysis.interpreter.calls import CALLERS
from no_grad_lint.analysis.interpreter.expressions import EXPRESSIONS
from no_grad_lint.analysis.interpreter.machine import Library, Machine
from no_grad_lint.analysis.interpreter.statements import STATEMENTS
from no_grad_lint.analysis.interpreter.stdlib import standard_model
from no_grad_lint.source.imports import Resolver

HANDLERS = EXPRESSIONS | STATEMENTS


def new_machine(resolver: Resolver, library: Library) -> Machine:
    """Return a machine that knows Python and its standard library, and asks `library` about everything else."""
    return Machine(resolver, library, HANDLERS, CALLERS, BUILTINS, standard_model)
