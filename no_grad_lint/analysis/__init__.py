"""The static analysis, which turns a test file into facts without importing or running it.

Each package uses only those after it:

    analyzer      evaluates one file, and writes down its facts
    triage        decides from text alone which files and tests are worth evaluating
    models        stands in for numpy, Paddle and Paddle's test harness
    frameworks    stands in for unittest, pytest, parameterized and mock, and runs a module's tests
    interpreter   evaluates lowered code; whatever it does not follow becomes unknown
    lowered       parses with libcst, and lowers the tree to a small form of our own

Support for more of Python goes in `lowered` and `interpreter`, for another library in `models`, and a new kind of
fact in `analyzer`.
"""
