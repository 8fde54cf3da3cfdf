"""The formats of `review`."""
