"""Reads files, resolves their imports and parses them. Only `syntax`, `positions` and `nodes` load libcst."""
