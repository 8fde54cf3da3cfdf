"""Reads files, resolves their imports and parses them. Only the modules that parse load libcst."""
