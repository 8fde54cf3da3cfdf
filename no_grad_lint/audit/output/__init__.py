"""The formats of `audit`."""
