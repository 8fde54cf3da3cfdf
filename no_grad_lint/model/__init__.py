"""Plain data that every layer shares. Nothing here reads a file or imports another layer.

The analyzer turns a file into *facts* (`facts`), and the rules turn facts into *findings* (`findings`). Both point at
source code through *spans* (`spans`).

To record something new about a file, add a frozen dataclass to `facts` and a field to `FileFacts`. The cache finds the
class by itself, provided that its fields hold only JSON scalars, tuples and other such dataclasses.
"""
