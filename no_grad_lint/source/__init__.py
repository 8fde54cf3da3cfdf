"""Reads files, resolves their imports and parses them. `text`, `files` and `imports` do not load libcst."""
