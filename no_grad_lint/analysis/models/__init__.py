"""Models of numpy, Paddle and Paddle's test harness.

The interpreter knows only Python, and asks `library.PaddleLibrary` about every other name and call. A model keeps just
what may bear on a fact: an array keeps its dtype, a place its device, and a tensor the call that made it. A call to one
of the harness's check methods is reported to a `Listener`.

To model another numpy function, add it to a table in `arrays`. A method of the harness goes in `op_test`, or in the
tables of `no_grad_lint.paddle.harness` if it has no effect on a fact. `PaddleLibrary.model` dispatches by package.
"""
