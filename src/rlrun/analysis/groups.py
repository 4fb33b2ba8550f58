"""Grouping runs that differ only in seed, and ranking the groups."""

import dataclasses
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.analysis import statistics
from rlrun.analysis.reading import RETURN, Metric, Run
from rlrun.analysis.tasks import Task
from rlrun.config import catalog
from rlrun.config.overrides import as_text
from rlrun.core import nested
from rlrun.runs.result import Result

log = logging.getLogger(__name__)

ENV_KEYS = ("env.kwargs", "env.wrappers", "env.schedule", "eval.env", "eval.max_steps")
"""The keys, besides the env's name, that say where a run trained and where it was evaluated."""


@dataclasses.dataclass
class Group:
    overrides: list[str]
    """What sets it apart from the other groups."""
    env_name: str
    env: str
    """Its task: the env that evaluated it, with any arguments in which such runs differ."""
    finished: list[Result]
    scores: list[float]
    unfinished: dict[str, int]
    """How many runs have each other status. They count in no statistic."""
    settings: nested.Tree
    best_run: Path | None = None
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

        def names_the_task(text: str) -> bool:
            key = text.partition("=")[0]
            if nested.is_under(key, ("env.kwargs", "env.wrappers")):
                return f"eval.{key}" not in self.settings
            return key in ("env", "env.id", "preset", "eval.max_steps") or "eval.env" in key

        return " ".join(itertools.filterfalse(names_the_task, self.overrides))


def group_runs(runs: Iterable[Run], metric: Metric = RETURN) -> list[Group]:
    """Runs that differ only in seed form a group. The best group comes first."""
    by_settings: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_settings[_canonical(run.settings)].append(run)
    settings = [alike[0].settings for alike in by_settings.values()]
    keys = distinguishing_keys(settings)
    tasks = [Task.of(each, metric) for each in settings]
    groups = []
    for alike, task in zip(by_settings.values(), tasks, strict=True):
        peers = itertools.compress(settings, (each.env_name == task.env_name for each in tasks))
        shown = [*keys, *_differing_env_keys(alike[0].settings, list(peers))]
        groups.append(_summarise(alike, shown, task.env_name, task.label(tasks), metric))
    return sorted(
        groups, key=lambda group: (group.iqm is None, -metric.oriented([group.iqm or 0])[0])
    )


def judge(groups: Sequence[Group], metric: Metric = RETURN) -> str:
    """Set each group's `p_best_better`, and say whether the best on each env is clearly so."""
    by_env: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        if group.scores:
            by_env[group.env].append(group)
    for best, *others in by_env.values():
        for other in others:
            scores = (metric.oriented(group.scores) for group in (best, other))
            other.p_best_better = statistics.probability_of_improvement(*scores)
    if len(by_env) > 1:
        lines = [f"On {env}: {_verdict(ranked)}" for env, ranked in by_env.items()]
        caveat = "Returns on different envs cannot be compared, nor those with other arguments."
        algos = [{group.settings.get("algo") for group in ranked} for ranked in by_env.values()]
        if set().union(*algos) in algos:
            caveat += " See --across-envs."
        return "\n".join([caveat, *lines])
    return (
        _verdict(next(iter(by_env.values())))
        if by_env
        else "No run has finished with an evaluation."
    )


def distinguishing_keys(settings: Sequence[nested.Tree]) -> list[str]:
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


def _differing_env_keys(own: nested.Tree, peers: Sequence[nested.Tree]) -> list[str]:
    keys = (key for key in own if nested.is_under(key, ENV_KEYS) and own[key] not in ({}, []))
    return [key for key in keys if any(peer.get(key, ...) != own[key] for peer in peers)]


def as_overrides(settings: nested.Tree, keys: Iterable[str]) -> list[str]:
    shown = [key for key in dict.fromkeys(keys) if settings.get(key, {}) != {}]
    return [as_text(key.removesuffix(".name"), settings[key]) for key in shown]


def _summarise(
    runs: Sequence[Run], keys: Sequence[str], env_name: str, task: str, metric: Metric
) -> Group:
    settings: dict[str, Any] = runs[0].settings
    by_seed: dict[int, Run] = {}
    for run in runs:
        if (
            run.result.status == "finished"
            and (first := by_seed.setdefault(run.seed, run)) is not run
        ):
            log.warning(
                f"{run.result.run_dir} repeats the settings and seed of "
                f"{first.result.run_dir}, so it is not counted."
            )
    scored = [(run.result, run.score) for run in by_seed.values() if run.score is not None]
    group = Group(
        overrides=as_overrides(settings, keys),
        env_name=env_name,
        env=task,
        finished=[result for result, _ in scored] or [run.result for run in by_seed.values()],
        scores=[score for _, score in scored],
        unfinished=dict(Counter(r.result.status for r in runs if r.result.status != "finished")),
        settings=settings,
        best_run=runs[0].result.run_dir,
    )
    if broken := sum(not all(x["holds"] for x in r.limits.values()) for r in group.finished):
        log.warning(f"{broken} of the {len(group.finished)} runs of {group.label} break a limit.")
    if group.scores:
        group.iqm = float(statistics.iqm(group.scores))
        group.best_run = group.finished[np.argmax(metric.oriented(group.scores))].run_dir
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
        caveat = (
            " Some of its runs failed, which these figures leave out."
            if "failed" in best.unfinished
            else ""
        )
        return f"{best.label} is better than the next, {second.label} ({evidence}).{caveat}"
    return f"No clear difference between {best.label} and {second.label} ({evidence})."
