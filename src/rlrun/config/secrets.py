"""Text that a config reads from environment variables, and hands to the user's own code.

It may be a password, so only the interpolation that reads it is ever stored or sent.
"""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rlrun.config import interpolation
from rlrun.config.catalog import PARTS
from rlrun.config.schema import Secret
from rlrun.core import nested
from rlrun.core.escaping import escape
from rlrun.spaces.kinds import pick

ARGUMENTS = (
    *("env.kwargs", "env.wrappers", "eval.env.kwargs", "eval.env.wrappers"),
    *("callbacks", "log.to"),
)
"""Beside the fields of a user's own part. Other text is a name or a path, which a run must keep."""


def find(values: Mapping[str, Any]) -> Iterator[Secret]:
    """The arguments of an unresolved config that read the environment, also through other keys."""
    users_parts = [group for group in PARTS if _is_users(values.get(group))]
    for path, text in interpolation.texts(values):
        key = ".".join(map(str, path))
        is_argument = nested.is_under(key, (*ARGUMENTS, *users_parts))
        if is_argument and interpolation.reads_environment(values, path, text):
            yield Secret(path, text)


def of_text(secrets: Collection[Secret], checked: Mapping[str, Any]) -> tuple[Secret, ...]:
    """Those whose checked value is no number, which is a setting and is stored."""
    return tuple(s for s in secrets if not isinstance(pick(checked, s.path), int | float | None))


def unread(values: Mapping[str, Any], sections: Collection[str] | None = None) -> nested.Tree:
    """`values`, with its secrets, or those of `sections`, as plain text that reads no variable."""
    values = copy.deepcopy(dict(values))
    for path, text in list(find(values)):
        if sections is None or path[0] in sections:
            pick(values, path[:-1])[path[-1]] = escape(text)
    return values


def _is_users(section: Any) -> bool:
    targets = (text for path, text in interpolation.texts(section) if path[-1:] == ("_target_",))
    return any(not target.startswith("rlrun.") for target in targets)
