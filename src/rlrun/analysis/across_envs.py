"""`rlrun compare --across-envs`: each algorithm on all envs at once (Agarwal et al. 2021)."""

import dataclasses
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rlrun.analysis import statistics
from rlrun.analysis.groups import Group, as_overrides, distinguishing_keys
from rlrun.analysis.reading import RETURN, Metric
from rlrun.core.errors import UsageError, refuse_unknown
from rlrun.core.text import number

log = logging.getLogger(__name__)

Bounds = tuple[float, float]
"""The scores that become 0 and 1."""


@dataclasses.dataclass(kw_only=True)
class Aggregate(Group):
    """One algorithm. Its `scores` are normalised, and those of all its envs."""

    by_env: dict[str, list[float]]

    @property
    def strata(self) -> list[list[float]]:
        return list(self.by_env.values())


def aggregate(
    groups: Sequence[Group], metric: Metric, given: Mapping[str, Bounds]
) -> tuple[list[Aggregate], str]:
    """The algorithms, best first, and in words how they were scored and how they compare."""
    methods = _by_method([group for group in groups if group.scores])
    envs = _shared_envs(methods)
    refuse_unknown("env in --bounds", given, envs)
    on_env = {env: [own[env] for own in methods.values()] for env in envs}
    bounds = {env: given.get(env) or _bounds(on_env[env], metric) for env in envs}
    ranked = [_aggregate(list(method), own, bounds) for method, own in methods.items()]
    ranked.sort(key=lambda each: -(each.iqm or 0))
    for other in ranked[1:]:
        other.p_best_better = statistics.mean_improvement(ranked[0].strata, other.strata)
    scales = (f"{env} {number(low)} and {number(high)}" for env, (low, high) in bounds.items())
    return ranked, f"Scores of 0 and 1 stand for: {'; '.join(scales)}.\n{_verdict(ranked)}"


def parse_bounds(texts: Sequence[str]) -> dict[str, Bounds]:
    bounds = {}
    for text in texts:
        env, _, ends = text.rpartition("=")
        try:
            low, high = bounds[env] = tuple(map(float, ends.split(",")))
        except ValueError:
            low = high = 0
        if not (env and 0 < abs(high - low) < float("inf")):
            raise UsageError(
                f"--bounds takes ENV=ZERO,ONE, as in CartPole-v1=22,500, not '{text}'."
            )
    return bounds  # type: ignore[return-value]


def _by_method(groups: Sequence[Group]) -> dict[tuple[str, ...], dict[str, Group]]:
    """An algorithm is one method, unless it was run with several settings on one env."""
    by_algo: dict[str, dict[str, list[Group]]] = defaultdict(lambda: defaultdict(list))
    for group in groups:
        by_algo[str(group.settings.get("algo"))][group.env].append(group)
    methods: dict[tuple[str, ...], dict[str, Group]] = defaultdict(dict)
    for algo, by_env in by_algo.items():
        for env, group, variant in _variants(by_env):
            methods[f"algo={algo}", *variant][env] = group
    return methods


def _variants(by_env: Mapping[str, list[Group]]) -> Iterator[tuple[str, Group, list[str]]]:
    """A value that each env has its own of, as from its preset, does not name a variant."""
    rivals = [[group.settings for group in alike] for alike in by_env.values() if len(alike) > 1]
    keys = sorted({key for each in rivals for key in distinguishing_keys(each)})
    tried = [
        {text for settings in each for text in as_overrides(settings, keys)} for each in rivals
    ]
    for env, alike in by_env.items():
        whole = [as_overrides(group.settings, keys) for group in alike]
        short = [[text for text in own if all(text in each for each in tried)] for own in whole]
        for group, long_name, name in zip(alike, whole, short, strict=True):
            yield env, group, name if short.count(name) == 1 else long_name


def _shared_envs(methods: Mapping[tuple[str, ...], Mapping[str, Group]]) -> list[str]:
    every = sorted({env for own in methods.values() for env in own})
    lacking = {env: [" ".join(m) for m, own in methods.items() if env not in own] for env in every}
    gaps = [f"{env} has no finished run of {' or of '.join(m)}" for env, m in lacking.items() if m]
    if len(gaps) == len(every):
        raise UsageError("\n  ".join(["No env has a finished run of every algorithm.", *gaps]))
    for gap in gaps:
        log.warning(f"{gap}, and so it is left out.")
    return [env for env in every if not lacking[env]]


def _bounds(groups: Sequence[Group], metric: Metric) -> Bounds:
    """From random play or the worst run, whichever is worse, to the best run."""
    scores = [score for group in groups for score in group.scores]
    random = [r.random_return for g in groups for r in g.finished if r.random_return is not None]
    worst, best = (max(scores), min(scores)) if metric.minimize else (min(scores), max(scores))
    if random and metric == RETURN:
        worst = min(worst, sum(random) / len(random))
    return (best - 1 if worst == best else worst), best


def _aggregate(
    overrides: list[str], own: Mapping[str, Group], bounds: dict[str, Bounds]
) -> Aggregate:
    by_env = {
        env: [(score - low) / (high - low) for score in own[env].scores]
        for env, (low, high) in bounds.items()
    }
    found = Aggregate(
        overrides=overrides,
        env_name=", ".join(dict.fromkeys(own[env].env_name for env in bounds)),
        env=", ".join(bounds),
        finished=[result for env in bounds for result in own[env].finished],
        scores=[score for scores in by_env.values() for score in scores],
        unfinished=dict(sum((Counter(own[env].unfinished) for env in bounds), Counter())),
        settings={},
        by_env=by_env,
    )
    found.iqm = float(statistics.stratified_iqm(found.strata))
    if len(found.scores) > len(by_env):
        interval = statistics.stratified_interval(statistics.stratified_iqm, found.strata)
        found.ci_low, found.ci_high = interval.tolist()
    return found


def _verdict(ranked: Sequence[Aggregate]) -> str:
    if len(ranked) == 1:
        return "There is one algorithm, and nothing to compare it with."
    best, second = ranked[:2]
    if min(map(len, (*best.strata, *second.strata))) < 3:
        return "There are too few seeds to tell: the two leaders need at least 3 on each env."
    low, high = statistics.improvement_interval(best.strata, second.strata)
    evidence = (
        f"probability of improvement {second.p_best_better:.2f}, from {low:.2f} to {high:.2f}"
    )
    if low > 0.5:
        return f"{best.label} is better than the next, {second.label} ({evidence})."
    return f"No clear difference between {best.label} and {second.label} ({evidence})."
