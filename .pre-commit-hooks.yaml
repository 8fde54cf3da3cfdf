- id: no-grad-lint
  name: no-grad-lint
  description: Check how PaddlePaddle operator tests use no_grad_set.
  entry: no-grad-lint check
  language: python
  types_or: [python, c++, cuda]
  # Each op's guidance is then printed once, unless the files are too many for one command line.
  require_serial: true
  # Otherwise pre-commit hides the warnings of a run that passes.
  verbose: true
- id: no-grad-lint-new
  name: no-grad-lint (new findings)
  description: Report only the misuse of no_grad_set that a commit, or the range under --from-ref, brings.
  entry: no-grad-lint check --pre-commit
  language: python
  types_or: [python, c++, cuda]
  # A commit can bring findings without any Python file to pass, by deleting the whitelist or editing the config.
  always_run: true
  require_serial: true
  verbose: true
