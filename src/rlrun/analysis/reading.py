"""Reading the settings and results of the runs to compare."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from rlrun.config.schema import WITHOUT_EFFECT
from rlrun.config.yaml_files import read_within_limits
from rlrun.core import nested
from rlrun.core.errors import UsageError, unknown_name
from rlrun.runs import migrations
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_metrics
from rlrun.runs.result import Result

log = logging.getLogger(__name__)


class Metric(NamedTuple):
    """What runs are ranked by: a metric's final value, or else the final return."""

    name: str | None = None
    minimize: bool = False

    def oriented(self, scores: Iterable[float]) -> list[float]:
        """So that more is better."""
        return [-score if self.minimize else score for score in scores]


RETURN = Metric()


class Run(NamedTuple):
    settings: nested.Tree
    seed: int
    result: Result
    score: float | None


def read_runs(paths: Iterable[Path], metric: Metric = RETURN) -> list[Run]:
    """Those that are not damaged."""
    runs, errors = [], []
    for path in paths:
        try:
            runs.append(_read_run(path))
        except UsageError as error:
            errors.append(f"{path} is left out. {error}")
    if not runs:
        raise UsageError("\n".join(errors))
    for message in errors:
        log.warning(message)
    return runs if metric.name is None else _scored_by(metric.name, runs)


def _scored_by(name: str, runs: list[Run]) -> list[Run]:
    finals = [
        {
            key: x
            for row in read_metrics(RunFolder(r.result.run_dir).metrics_file)
            for key, x in row.items()
        }
        | r.result.eval_metrics
        for r in runs
    ]
    if name not in (known := {key for final in finals for key in final} - {"step"}):
        raise unknown_name("metric", name, known, f"eval/{name}" if f"eval/{name}" in known else "")
    scores = [x if math.isfinite(x := final.get(name, math.nan)) else None for final in finals]
    scored = [run._replace(score=score) for run, score in zip(runs, scores, strict=True)]
    lacking = [
        r.result.run_dir for r in scored if r.score is None and r.result.status == "finished"
    ]
    if lacking:
        others = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
        log.warning(f"Not counted, for want of a value of {name}: {lacking[0]}{others}.")
    return scored


def _read_run(path: Path) -> Run:
    folder = RunFolder.existing(path)
    try:
        # A stored config is plain YAML, and OmegaConf would take seconds over a large sweep.
        stored = yaml.load(read_within_limits(folder.config_file), yaml.CSafeLoader)
        whole = migrations.comparable(msgspec.to_builtins(stored), folder.config_file)
        config = nested.flatten_config(whole)
        ignored = (*WITHOUT_EFFECT, *_unused_keys(whole), "seed", "run_dir")
        seed = int(config.get("seed", 0))
    except (yaml.YAMLError, OSError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"{folder.config_file} is not a run's config: {error}") from None
    settings = {key: value for key, value in config.items() if not nested.is_under(key, ignored)}
    return Run(settings, seed, result := folder.read_result(), result.eval_return)


def _unused_keys(config: nested.Tree) -> Iterator[str]:
    env = config["env"]
    if (
        env.get("manager") == "jax"
        or env.get("num_envs") == 1
        or "capacity" not in config["buffer"]
    ):
        yield "train.lag"
    """Where a key has no effect, its value must not set two runs apart."""
    env, model = config["env"], config["model"]
    yield "buffer.episode_steps"
    columns = config["expert"].get("columns", {})
    yield from (f"expert.columns.{role}" for role, names in columns.items() if names is None)
    if not model.get("dueling"):
        yield "model.dueling_streams"
    if model["memory"] == "none":
        yield from ("model.memory_size", "model.previous_action", "model.previous_reward")
        yield from ("buffer.sequence_length", "buffer.burn_in")
    if model["share"]:
        yield "model.share"
    if env.get("manager") != "envpool":
        yield "env.fire_on_reset"
    if not env.get("normalize_obs"):
        yield "env.clip_obs"
    yield "eval.from_logs"
    if not config.get("limits"):
        yield from ("limits", "lagrangian", "eval.limit_episodes")
    if not config["init"]["from"]:
        yield "init.fix_normalizer"
    if not model.get("noisy") and config.get("addon", {}).get("name") == "none":
        yield "train.distinct_keys"
