"""Compares the gradients of a function with differences. It needs only Paddle and numpy, and Python 3.8.

assertion -> examination -> trials -> comparison -> differences      (the last two know only numpy)
                  |            `----> subject                        (runs the function in Paddle)
                  `-> isolation, diagnosis                           (processes, and what they print)
"""

from no_grad_lint.gradcheck.assertion import assert_gradients

__all__ = ["assert_gradients"]
