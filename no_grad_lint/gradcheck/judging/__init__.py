"""Holds the gradients of a bound function against what they should be, and words the outcome.

The *judged* function is the call as it was given, in its own dtypes and on its own device. A *reference* is the same
call in a wider dtype or on the CPU, and at worst the judged function itself; `references` lists them, the best first.

`verification` has a `judge` compare with each reference's differences, and `baseline` compares with the gradients of
the plain trial. Before either blames a gradient, `conditioning` works out how far rounding alone could have moved it,
and `ambiguities` tries the known ways in which a right gradient differs from a slope. `wording` writes the outcomes.
"""
