"""Checks how PaddlePaddle operator tests use `no_grad_set`, from source alone."""

__version__ = "0.2.0"
