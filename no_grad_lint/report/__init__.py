"""Renders results. Formats know nothing of how a result came about."""
