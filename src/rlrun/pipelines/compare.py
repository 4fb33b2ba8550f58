"""`rlrun compare`: find runs, group those that differ only in seed, and rank the groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rlrun.analysis import across_envs
from rlrun.analysis.groups import Group, group_runs, judge
from rlrun.analysis.reading import RETURN, Metric, read_runs
from rlrun.runs.finding import find_runs


class Comparison(NamedTuple):
    groups: Sequence[Group]
    """Best first."""
    verdict: str
    measure: str
    """What the scores are."""


def compare(
    paths: Sequence[Path],
    plot_file: Path | None = None,
    metric: Metric = RETURN,
    bounds: Mapping[str, across_envs.Bounds] | None = None,
) -> Comparison:
    """With `bounds`, of any number of envs, each algorithm is scored across the envs."""
    folders = {path.resolve(): path for top in paths for path in find_runs(top)}
    runs = read_runs(folders.values(), metric)
    scored = [run for run in runs if run.score is not None]
    if metric.name is None and scored and all(run.result.sides for run in scored):
        # In a zero-sum game the return is the same whatever has been learnt.
        metric = metric._replace(name="eval/against_random")
        runs = read_runs((run.result.run_dir for run in runs), metric)
    groups = group_runs(runs, metric)
    if bounds is None:
        if plot_file:
            from rlrun.analysis import plot  # Matplotlib is slow to import.

            plot.plot(groups, plot_file, metric)
        return Comparison(groups, judge(groups, metric), metric.name or "return")
    ranked, verdict = across_envs.aggregate(groups, metric, bounds)
    if plot_file:
        from rlrun.analysis import profile_plot

        profile_plot.plot(ranked, plot_file)
    return Comparison(ranked, verdict, "normalised score")
