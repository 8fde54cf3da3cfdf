"""Turns a test file into facts."""
