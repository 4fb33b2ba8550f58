"""The numbers in an env's `info`, from its steps to the log. Env workers import this without JAX.

An episode's totals hold, for each key that it gave, `info/KEY` (the last value), `info_sum/KEY`
and `info_count/KEY` (1). Added up over episodes, they give the means.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from rlrun.core.errors import UsageError, warn_once

LAST, SUM, COUNT = PREFIXES = ("info/", "info_sum/", "info_count/")
SUCCESS_KEYS = ("is_success", "success")
MAX_KEYS = 100
AGENT_RETURN = "agent_reward/"
"""With an agent's name, the key under which a team's env reports that agent's reward."""
PLAYER_RETURN = f"{AGENT_RETURN}player_"
"""Likewise with a player's number, in a turn-based game."""

Totals = dict[str, float]
Wanted = Literal["auto"] | Sequence[str]


class EpisodeInfo:
    """What one episode of a Python env has given so far."""

    def __init__(self) -> None:
        self.last: dict[Any, float] = {}
        self.sums: dict[Any, float] = {}

    def add(self, info: Mapping[Any, Any]) -> None:
        for key, number in numbers_in(info):
            self.last[key] = number
            self.sums[key] = self.sums.get(key, 0.0) + number

    def totals(self) -> Totals:
        return {
            f"{prefix}{key}": value
            for key, last in self.last.items()
            for prefix, value in zip(PREFIXES, (last, self.sums[key], 1.0), strict=True)
        }


def numbers_in(info: Mapping[Any, Any]) -> Iterator[tuple[Any, float]]:
    for key, value in info.items():
        number = value if type(value) in _PLAIN_NUMBERS else _as_number(value)
        if math.isfinite(number):
            yield key, float(number)


def cost_in(info: Mapping[Any, Any], key: str) -> float:
    """A step without the key, or with NaN or None, costs nothing."""
    value: Any = info.get(key)
    if math.isfinite(cost := _as_number(0 if value is None else value)):
        return cost
    if np.size(value) == 1 and value != value:
        return 0
    raise UsageError(f"info[{key!r}] has a limit, and so must be one finite number, not {value!r}.")


def duration_in(info: Mapping[Any, Any], key: str, terminated: bool) -> float:
    """Nothing follows a step that terminates, so that need not say how long it took."""
    if 0 <= (duration := _as_number(info.get(key))) < math.inf:
        return duration
    if terminated:
        return 1
    raise bad_duration(key, info.get(key))


def bad_duration(key: str, value: Any) -> UsageError:
    found = "it is missing" if value is None else f"it is {value!r}"
    return UsageError(f"With env.duration, info[{key!r}] must be a time of 0 or more, and {found}.")


def columns(rows: Sequence[Totals]) -> dict[str, Any]:
    """For each name in any of the rows, an array with 0 where a row lacks it."""
    names = sorted({name for row in rows for name in row})
    return {name: np.array([row.get(name, 0.0) for row in rows]) for name in names}


def keys_in(totals: Totals) -> list[str]:
    counts = (name for name in totals if name.startswith(COUNT) and totals[name])
    return sorted(name.removeprefix(COUNT) for name in counts)


def keys_to_log(known: Iterable[str], totals: Totals, wanted: Wanted) -> list[str]:
    """The `known` keys and those in `totals`, as far as `log.info` wants them."""
    found = dict.fromkeys([*known, *keys_in(totals)])
    returns = [key for key in found if key.startswith(AGENT_RETURN)]
    others = (key for key in found if not key.startswith(AGENT_RETURN))
    keys = [k for k in others if wanted == "auto" or k in wanted or (wanted and k in SUCCESS_KEYS)]
    if len(keys) > MAX_KEYS and wanted == "auto":
        warn_once(f"Only {MAX_KEYS} keys of the env's info are logged. Choose them in log.info.")
        keys = keys[:MAX_KEYS]
    return keys + returns


def means(totals: Totals, episodes: float, keys: Sequence[str], wanted: Wanted) -> Totals:
    """An episode without a key has no last value of it, a sum of 0, and no success."""
    found = {}
    for key in keys if episodes else ():
        if key.startswith(AGENT_RETURN):
            found[key.replace(AGENT_RETURN, "return/", 1)] = totals.get(SUM + key, 0.0) / episodes
        elif wanted == "auto" or key in wanted:
            if count := totals.get(COUNT + key):
                found[LAST + key] = totals[LAST + key] / count
            found[SUM + key] = totals.get(SUM + key, 0.0) / episodes
    if episodes and (flag := next((key for key in SUCCESS_KEYS if key in keys), None)):
        found["success_rate"] = totals.get(LAST + flag, 0.0) / episodes
    return found


_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.bool_}


def _as_number(value: Any) -> float:
    """A number, or an array's only entry. NaN for anything else."""
    if isinstance(value, int | float):
        return value
    kind = getattr(getattr(value, "dtype", None), "kind", "?")
    return float(value.item()) if kind in "biuf" and getattr(value, "size", 0) == 1 else math.nan
