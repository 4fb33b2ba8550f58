"""The names under which the parts' metrics are logged."""

from collections import Counter
from collections.abc import Collection, Sequence

from rlrun.core.types import Metrics

EPISODE_METRICS = ("return", "length")
"""Averaged over episodes. Every other metric is averaged over updates."""

OUTSIDE = "obs_outside_space"
FAULTS = ("bad_obs", "bad_reward", "empty_mask", OUTSIDE)

EVIDENCE = ("rewards", "truncations", "largest_reward")
"""Reported for the checks of a run's health, and not logged."""

STEP_REPORT = (*EPISODE_METRICS, *FAULTS, "episodes", "rewards", "truncations")
"""What a loop reports of each step of its envs."""

RESTARTS = "env_restarts"

RESERVED = (*STEP_REPORT, *EVIDENCE, RESTARTS, "updates")
"""The metric names that the training loop itself uses."""


def merge_metrics(parts: Sequence[tuple[str, Metrics]], taken: Collection[str]) -> Metrics:
    """One dict of the metrics of several named parts, in which none overwrites another.

    A metric keeps its own name unless that is `taken`, or another of these parts has it too. Then
    it goes under its part's name, as `part/name`.
    """
    uses, merged = Counter(name for _, metrics in parts for name in metrics), Metrics()
    for part, metrics in parts:
        for name, value in metrics.items():
            logged = name if uses[name] == 1 and name not in taken else f"{part}/{name}"
            while logged != name and (logged in uses or logged in taken or logged in merged):
                logged = f"{part}/{logged}"
            merged[logged] = value
    return merged
