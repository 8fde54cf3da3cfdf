"""Gets from the paths that a user gives to the facts of the files that matter.

A `Surveyor` (`gather.py`) runs the steps. `discovery.py` expands the paths into files, each with its project's policy.
Triage picks those that are worth analyzing. Their facts come from `cache/` if they are current there, and otherwise
from worker processes (`pool.py`, `worker.py`, `answering.py`), so that a file which kills the parser costs only itself.

A new setting that changes a file's facts belongs in `Settings` (`job.py`), which carries it to the workers and into
the cache's keys.
"""
