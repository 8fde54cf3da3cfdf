"""The static analysis."""
