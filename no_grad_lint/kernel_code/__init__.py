"""Reads the C++ and CUDA source of gradient kernels, for what they do with a gradient that is not wanted.

Paddle passes a null pointer for the gradient of each frozen input. For each kernel and each choice of frozen inputs,
`null_flow` walks the kernel's body with those outputs null and the others not, and stops at the first use of a null
one. Whatever it cannot follow, it says nothing about: a false alarm costs more than a miss.

    null_uses   from a file to its facts: which kernels it registers, and which of their outputs may be null
    null_flow   walks statements, and follows calls; `values` has what it knows of a variable
    functions   finds a function's definitions among the files that a source includes
    definitions cuts a file into what it defines, for `review`
    syntax      parses with tree-sitter, and names what a node declares or calls
"""
