"""Grouping runs that differ only in seed, and ranking the groups."""

import dataclasses
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rlrun.analysis import statistics
from rlrun.analysis.finding import Run
from rlrun.config import catalog, nested
from rlrun.config.overrides import as_text
from rlrun.runs.result import Result

log = logging.getLogger(__name__)

TASK = ("env.kwargs", "env.wrappers", "eval.env", "eval.max_steps")
"""The keys, besides the env's name, that make another task of it."""


@dataclasses.dataclass
class Group:
    overrides: list[str]
    """What sets it apart from the other groups."""
    env_name: str
    env: str
    """Its task: the env, with any arguments in which the runs on that env differ."""
    finished: list[Result]
    unfinished: dict[str, int]
    """How many runs have each other status. They count in no statistic."""
    iqm: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_best_better: float | None = None
    """How likely a run of the best group on this env is to beat a run of this one."""

    @property
    def label(self) -> str:
        return " ".join(self.overrides) or "all runs"

    @property
    def method(self) -> str:
        """Its label, less what only says which task it is on."""
        task = (*TASK, "env.id", "preset")
        keys = (text.partition("=")[0] for text in self.overrides)
        is_own = (key != "env" and not nested.is_under(key, task) for key in keys)
        return " ".join(itertools.compress(self.overrides, is_own))

    @property
    def scores(self) -> list[float]:
        return [result.eval_return for result in self.finished if result.eval_return is not None]


def group_runs(runs: Iterable[Run]) -> list[Group]:
    """Runs that differ only in seed form a group. The best group comes first."""
    by_settings: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_settings[_canonical(run.settings)].append(run)
    settings = [alike[0].settings for alike in by_settings.values()]
    keys = _distinguishing_keys(settings)
    groups = [
        _summarise(alike, keys, _task_keys(alike[0].settings, settings))
        for alike in by_settings.values()
    ]
    return sorted(groups, key=lambda group: (group.iqm is None, -(group.iqm or 0)))


def judge(groups: Sequence[Group]) -> str:
    """Set each group's `p_best_better`, and say whether the best on each env is clearly so."""
    by_env: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        if group.scores:
            by_env[group.env].append(group)
    for best, *others in by_env.values():
        for other in others:
            other.p_best_better = statistics.probability_of_improvement(best.scores, other.scores)
    if len(by_env) > 1:
        lines = [f"On {env}: {_verdict(ranked)}" for env, ranked in by_env.items()]
        return "\n".join(
            [
                "Returns on different envs cannot be compared, nor those with other arguments.",
                *lines,
            ]
        )
    return (
        _verdict(next(iter(by_env.values())))
        if by_env
        else "No run has finished with an evaluation."
    )


def _distinguishing_keys(settings: Sequence[nested.Tree]) -> list[str]:
    """The keys that differ, less those that only follow from a different option of some group."""
    keys = list(dict.fromkeys(key for each in settings for key in each))
    tiers = (
        ["env.name", "algo", "addon.name"],
        [*(f"{part}.name" for part in catalog.PARTS), "preset"],
        keys,
    )
    distinguishing: list[str] = []
    for tier in tiers:
        alike: dict[str, list[nested.Tree]] = defaultdict(list)
        for each in settings:
            alike[repr([each.get(key) for key in distinguishing])].append(each)
        pairs = [(each, peers[0]) for peers in alike.values() for each in peers]
        distinguishing += [
            key for key in tier if any(a.get(key, ...) != b.get(key, ...) for a, b in pairs)
        ]
    return distinguishing


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        return repr(sorted((repr(key), _canonical(entry)) for key, entry in value.items()))
    return repr([_canonical(entry) for entry in value] if isinstance(value, list) else value)


def _env_name(settings: nested.Tree) -> str:
    return str(settings.get("env.id") or settings.get("env.name"))


def _task_keys(own: nested.Tree, settings: Sequence[nested.Tree]) -> list[str]:
    """Its keys that change what a return means, and in which runs on the same env differ."""
    peers = [each for each in settings if _env_name(each) == _env_name(own)]
    keys = (key for key in own if nested.is_under(key, TASK) and own[key] not in ({}, []))
    return [key for key in keys if any(peer.get(key, ...) != own[key] for peer in peers)]


def _summarise(runs: Sequence[Run], keys: Sequence[str], task_keys: Sequence[str]) -> Group:
    settings: dict[str, Any] = runs[0].settings
    wanted = dict.fromkeys([*keys, *task_keys])
    shown = [key for key in wanted if key in settings and settings[key] != {}]
    by_seed: dict[int, Result] = {}
    for run in runs:
        result = run.result
        if (
            result.status == "finished"
            and (first := by_seed.setdefault(run.seed, result)) is not result
        ):
            log.warning(
                f"{result.run_dir} repeats the settings and seed of "
                f"{first.run_dir}, so it is not counted."
            )
    group = Group(
        [as_text(key.removesuffix(".name"), settings[key]) for key in shown],
        _env_name(settings),
        " ".join([_env_name(settings), *(as_text(key, settings[key]) for key in task_keys)]),
        list(by_seed.values()),
        dict(Counter(run.result.status for run in runs if run.result.status != "finished")),
    )
    if group.scores:
        group.iqm = float(statistics.iqm(group.scores))
    if len(group.scores) > 1:
        group.ci_low, group.ci_high = statistics.iqm_interval(group.scores).tolist()
    return group


def _verdict(ranked: Sequence[Group]) -> str:
    if len(ranked) == 1:
        return "There is one group of finished runs, and nothing to compare it with."
    best, second = ranked[:2]
    if min(len(best.scores), len(second.scores)) < statistics.FEWEST_SEEDS:
        return (
            "There are too few seeds to tell: the two leading groups need at "
            f"least {statistics.FEWEST_SEEDS} each."
        )
    p, chance = statistics.p_value(best.scores, second.scores), second.p_best_better or 0
    evidence = f"probability of improvement {chance:.2f}, Mann-Whitney p = {p:.2g}"
    if p < 0.05 and chance > 0.5:
        caveat = " Some of its runs failed, which these figures leave out." * (
            "failed" in best.unfinished
        )
        return f"{best.label} is better than the next, {second.label} ({evidence}).{caveat}"
    return f"No clear difference between {best.label} and {second.label} ({evidence})."
