"""The formats of `probe`."""
