"""Measures slopes by differences, and compares gradients with them. It knows nothing of Paddle.

Every vector here is flat, real and float64. A complex number counts as two reals, which is how Paddle defines its
gradient. A *claimed* gradient is the one under test, and its *allowance* says how far each element may be off.

`precision` has the table of dtypes, `differences` measures slopes with their errors, `elements` judges one element,
and `comparison` finds the elements that are worth judging.
"""
