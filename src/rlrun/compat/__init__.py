"""What keeps the programs, configs and files of earlier releases working.

Nothing outside this package knows an old name.

- `names`: renamed attributes, and records that were released as named tuples.
- `parts`: the renamed classes and functions of `rlrun.parts`.
- `configs`: `_target_`s that moved, and keys that were added.
"""
