"""The whitelist that applies to a project that has none of its own."""
