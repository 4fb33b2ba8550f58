"""`rlrun compare`: group runs that differ only in seed, and rank the groups."""

import dataclasses
import json
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rlrun.config import catalog, nested
from rlrun.config.overrides import as_text
from rlrun.config.schema import WITHOUT_EFFECT
from rlrun.core.errors import UsageError
from rlrun.ops import statistics
from rlrun.runs.folder import RunFolder
from rlrun.runs.result import Result

log = logging.getLogger(__name__)


class Run(NamedTuple):
    settings: nested.Tree
    seed: int
    result: Result


@dataclasses.dataclass
class Group:
    overrides: list[str]
    """What sets it apart from the other groups."""
    env: str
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
    def scores(self) -> list[float]:
        return [result.eval_return for result in self.finished if result.eval_return is not None]


class Comparison(NamedTuple):
    groups: list[Group]
    """Best first."""
    verdict: str


def compare(paths: Sequence[Path]) -> Comparison:
    folders = {path.resolve(): path for top in paths for path in _find_runs(top)}
    by_settings: dict[str, list[Run]] = defaultdict(list)
    for run in map(_read, folders.values()):
        by_settings[json.dumps(run.settings, sort_keys=True)].append(run)
    keys = _telling_keys([runs[0].settings for runs in by_settings.values()])
    groups = [_summarise(runs, keys) for runs in by_settings.values()]
    groups.sort(key=lambda group: (group.iqm is None, -(group.iqm or 0)))
    by_env: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        if group.scores:
            by_env[group.env].append(group)
    for best, *others in by_env.values():
        for other in others:
            other.p_best_better = statistics.probability_of_improvement(best.scores, other.scores)
    if len(by_env) > 1:
        lines = [f"On {env}: {_verdict(ranked)}" for env, ranked in by_env.items()]
        return Comparison(
            groups, "\n".join(["Returns on different envs cannot be compared.", *lines])
        )
    return Comparison(
        groups, _verdict(next(iter(by_env.values()))) if by_env else "No run has finished."
    )


def _find_runs(top: Path) -> Iterator[Path]:
    found = False
    for folder, subfolders, names in os.walk(top, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if {"config.yaml", "result.json"} <= set(names):
            found, subfolders[:] = True, []
            yield Path(folder)
    if not found:
        raise UsageError(f"There is no run in {top}.")


def _read(path: Path) -> Run:
    folder = RunFolder.existing(path)
    try:
        # A stored config is plain YAML, and OmegaConf would take seconds over a large sweep.
        config = nested.flatten(yaml.load(folder.config_file.read_bytes(), yaml.CSafeLoader))
    except (yaml.YAMLError, AttributeError) as error:
        raise UsageError(f"{folder.config_file} is not a run's config: {error}") from None
    ignored = (*WITHOUT_EFFECT, "seed", "run_dir")
    settings = {key: value for key, value in config.items() if not nested.is_under(key, ignored)}
    return Run(settings, config.get("seed", 0), folder.read_result())


def _telling_keys(settings: Sequence[nested.Tree]) -> list[str]:
    """The keys that differ, less those that only follow from a different option of some group."""
    keys = list(dict.fromkeys(key for each in settings for key in each))
    tiers = (
        ["env.name", "algo", "addon.name"],
        [*(f"{part}.name" for part in catalog.PARTS), "preset"],
        keys,
    )
    telling: list[str] = []
    for tier in tiers:
        alike: dict[str, list[nested.Tree]] = defaultdict(list)
        for each in settings:
            alike[repr([each.get(key) for key in telling])].append(each)
        pairs = [(each, peers[0]) for peers in alike.values() for each in peers]
        telling += [
            key for key in tier if any(a.get(key, ...) != b.get(key, ...) for a, b in pairs)
        ]
    return telling


def _summarise(runs: Sequence[Run], keys: Sequence[str]) -> Group:
    settings: dict[str, Any] = runs[0].settings
    shown = [key for key in keys if key in settings and settings[key] != {}]
    by_seed: dict[int, Result] = {}
    for _, seed, result in runs:
        if (
            result.status == "finished"
            and (first := by_seed.setdefault(seed, result)) is not result
        ):
            log.warning(
                f"{result.run_dir} repeats the settings and seed of "
                f"{first.run_dir}, so it is not counted."
            )
    group = Group(
        [as_text(key.removesuffix(".name"), settings[key]) for key in shown],
        str(settings.get("env.id") or settings.get("env.name")),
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
