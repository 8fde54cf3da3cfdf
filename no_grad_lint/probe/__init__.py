"""The `probe` command. Nothing else in the linter executes the user's code.

A *target* is one op in one test file. Each of its classes is run up to its gradient checks. The classes are
sorted by *pattern*, and a *mode* tries one of each: `exclusions` with the project's harness, or `jacobians` with the
gradient checker. Each attempt is a *run*, and the failed runs of one op that have one cause are a *fault*.

    run        from paths to a result; it hands the `targets` to threads
    modes      chooses the classes, with `patterns`, for `exclusions` or `jacobians`
    api        takes its calls from docstrings instead, with no test at all
    trials     runs a call's trials for `jacobians` and `api`, on a device and in variants too
    faults     tells which failures have one cause; `repro` gets a script for each fault
    session    asks a runner about one target; `sandbox` starts the runners, with the `import_path` that a test needs
    runner/    runs in Paddle's Python
    results    what a probe finds; `known` compares it with earlier reports, and `output/` writes it down
    accounting says how each op ended, which decides the exit status
"""
