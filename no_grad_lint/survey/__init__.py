"""From paths to facts: discovery, triage, the cache and the worker processes."""
