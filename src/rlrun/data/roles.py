"""Which of a table's columns holds what, as their names say."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rlrun.core.errors import UsageError, unknown_name

_OBS = "(observations?|obs|states?)"
_MORE = r"([_.\[ ].*|\d+)?"
PREFIXES = {
    "next_obs": f"next_{_OBS}",
    "next_mask": "next_(action_)?masks?",
    "mask": "(action[_ ])?masks?",
    "obs": _OBS,
    "action": "(actions?|act)",
}
"""The roles that may have several columns, each with any suffix."""
NAMES = {
    "reward": "rewards?",
    "terminated": "terminated|terminals?|terminations?",
    "truncated": "truncated|timeouts?|truncations?",
    "episode": "episode(_id)?",
    "step": "step|timestep",
}
"""The roles that have one column."""
OTHER_NAMES = {
    "terminated": "is_(terminated|terminal)",
    "truncated": "(is|(infos?_)?time_limit)_truncated|(is_)?timed?_?outs?",
    "done": "(is_|episode_)?dones?|is_last|episode_end(ed)?|end_of_episode",
    "episode": "(episodes?|eps?|traj|trajectory)(_(id|index|idx|number|num|no))?",
    "step": "episode_step|step_(id|index|idx|number|num|no)",
}
"""As `spelling` gives them. They count where no column has the role's usual name."""

NEXT = r"next|prime|tp1|t\+1|t_?plus_?1"
LATER = f"{NEXT}|(new|after|post)(?!_(?!{_OBS})[a-z])"
"""Words that make a next observation of an observation. `obs_new_orders` is none."""
OF_THE_POLICY = (
    r"(log_?)?prob(s|as?|ability|abilities)?|log_?pi?s?|logits?|propensit(y|ies)|pscore|entropy"
    r"|(log_?)?likelihood|dist(_inputs|ribution)|q_?values?|advantages?|infos?"
)
"""What logs hold beside an action, and is no part of it."""
ABOUT_AN_ACTION = (
    f"{LATER}|prev|previous|last|values?|p|q|scores?|means?|mu|(log_?)?std|sigma|noise|name|label"
    "|timestamp"
)
"""No part of it either, if the action that it is about has a column."""


def spelling(name: str) -> str:
    """The same for `UnitPrice[0]`, `unit price 0` and `UNIT_PRICE_0`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).replace("'", "_prime_").casefold()
    return re.sub(r"[\s_./\[\]-]+", "_", words).strip("_")


def own_name(column: str, role: str) -> str | None:
    """What follows the role's prefix, or None if the column has no such prefix."""
    found = re.fullmatch(f"{PREFIXES[role]}(?P<own>{_MORE})", column, re.IGNORECASE | re.DOTALL)
    return found and re.sub(r"\[(.*?)\]", r"_\1", found["own"]).lstrip("_. ")


def has_usual_name(column: str) -> bool:
    is_single = any(re.fullmatch(name, column, re.IGNORECASE) for name in NAMES.values())
    return is_single or any(own_name(column, role) is not None for role in PREFIXES)


def listed(given: Mapping[str, Any]) -> dict[str, list[str]]:
    """The roles that `expert.columns` names."""
    return {
        role: [names] if isinstance(names, str) else list(names)
        for role, names in given.items()
        if names is not None
    }


def find_roles(
    columns: Sequence[str],
    given: Mapping[str, list[str]],
    keys: Mapping[str, Collection[str]],
    for_cloning: bool,
) -> dict[str, list[str]]:
    """Each role's columns.

    Args:
        columns: The names in the header.
        given: The roles that the user has named.
        keys: For `obs` and `action`, what the spaces call their parts. No column that is named
            after one is taken for something else.
        for_cloning: A clone needs no outcomes, so they are not looked for under `OTHER_NAMES`.
    """
    for role, names in given.items():
        if missing := [name for name in names if name not in columns]:
            raise unknown_name(f"column in expert.columns.{role}", missing[0], columns)
    roles = dict(given)

    def free() -> list[str]:
        taken = {name for names in roles.values() for name in names}
        return [name for name in columns if name and name not in taken]

    def is_key(name: str, role: str) -> bool:
        own, known = own_name(name, role), {spelling(key) for key in keys.get(role, ())}
        return own is not None and bool({spelling(own), _stem(own), _stem(name)} & known)

    for role in PREFIXES:
        found = [name for name in free() if own_name(name, role) is not None]
        if role == "mask":
            found = [name for name in found if not is_key(name, "action")]
            later = [name for name in found if _has(name, NEXT)]
            roles["next_mask"] += in_order(later)
        elif role == "obs":
            later = _beside_observations(found, roles["next_obs"])
        elif role == "action":
            later = _beside_actions(found)
        else:
            later = []
        aside = {name for name in later if role == "mask" or not is_key(name, role)}
        roles.setdefault(role, in_order([name for name in found if name not in aside]))
    if "next_obs" not in given:
        roles["next_obs"] = _next_columns(roles["obs"], roles.pop("next_obs"), free(), given)
    for role in {**NAMES, **OTHER_NAMES}:
        found = [name for name in free() if re.fullmatch(NAMES.get(role, ""), name, re.IGNORECASE)]
        if not (found or for_cloning):
            found = [n for n in free() if re.fullmatch(OTHER_NAMES.get(role, "-"), spelling(n))][:1]
        if len(roles.setdefault(role, found)) > 1:
            raise UsageError(f"{roles[role]} could each be {role}. Choose in expert.columns.{role}")
    if (roles["episode"] or roles["truncated"]) and (roles["terminated"] or "terminated" in given):
        roles["done"] = []  # It has nothing to add.
    return roles


def in_order(names: Sequence[str]) -> list[str]:
    """As in the file, but names that differ only in a number change places to follow it."""
    families = defaultdict(list)
    for name in sorted(names, key=lambda name: [int(n) for n in re.findall(r"\d+", name)]):
        families[_stem(name)].append(name)
    return [families[_stem(name)].pop(0) for name in names]


def undated(column: str) -> str:
    """Its `spelling`, less the word that says that it is of the next step."""
    return _without(column, LATER, count=1)


def present_name(column: str) -> str:
    """The same for a column of the observation and for its column of the next observation."""
    return _bare(undated(column))


def _bare(name: str) -> str:
    return _without(name, rf"{_OBS}(_t(?!\d))?|^t(?=_)", count=1)


def _beside_observations(found: list[str], next_columns: list[str]) -> list[str]:
    """Those that begin like an observation, and hold the next one or a value of the policy's."""
    aside = [name for name in found if re.fullmatch("state_(values?|in|out)", _stem(name))]
    if all(re.match(r"state_\D", spelling(name)) for name in found):
        aside = []
    if next_columns:
        return aside
    rest = [name for name in found if name not in aside]
    present = {_bare(name) for name in rest}
    later = [
        name
        for name in rest
        if _has(name, LATER) and (present_name(name) in present or not _stem(present_name(name)))
    ]
    is_whole = 2 * len(later) == len(rest)
    return aside + [name for name in later if is_whole or _has(name, NEXT)]


def _beside_actions(found: list[str]) -> list[str]:
    own = {name: own_name(name, "action") or "" for name in found}
    of_policy = [name for name in found if _has(own[name], OF_THE_POLICY)]
    plain = {
        _stem(own[name])
        for name in found
        if name not in of_policy and not _has(own[name], ABOUT_AN_ACTION)
    }
    about = [name for name in found if _has(own[name], ABOUT_AN_ACTION)]
    return of_policy + [n for n in about if _stem(_without(own[n], ABOUT_AN_ACTION)) in plain]


def _next_columns(
    obs: list[str], usual: list[str], free: list[str], given: Collection[str]
) -> list[str]:
    """`usual` are those that begin with `next_obs`, and `free` those and all without a role."""
    twins = {undated(name): name for name in free if _has(name, LATER)}
    twins |= {spelling(name[5:]): name for name in free if name.lower().startswith("next_")}
    paired = [
        f"next_{name}" if f"next_{name}" in free else twins.get(spelling(name)) for name in obs
    ]
    if all(paired) and len(set(paired)) == len(paired):
        return [name for name in paired if name]
    if usual or "obs" in given:
        return usual
    return in_order([name for name in free if _has(name, LATER) and _begins_as_obs(name)])


def _begins_as_obs(name: str) -> bool:
    return own_name(undated(name), "obs") is not None


def _has(name: str, words: str) -> bool:
    return _without(name, words) != spelling(name)


def _without(name: str, words: str, count: int = 0) -> str:
    return spelling(re.sub(rf"(?<![a-z])({words})(?![a-z])", "_", spelling(name), count=count))


def _stem(name: str) -> str:
    return spelling(re.sub(r"\d+", "", name))
