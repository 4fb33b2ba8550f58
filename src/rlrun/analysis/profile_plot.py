"""`rlrun compare --across-envs --plot`: interval estimates, and performance profiles."""

import functools
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from rlrun.analysis import statistics
from rlrun.analysis.across_envs import Aggregate
from rlrun.analysis.plot import COLOURS, DASHES, saved_figure
from rlrun.core.text import printable


def plot(ranked: Sequence[Aggregate], path: Path) -> None:
    shown = ranked[: len(COLOURS)]
    with saved_figure(path, width=8, height=3.1) as figure:
        left, right = figure.subplots(1, 2, width_ratios=(2, 3))
        _draw_intervals(left, shown)
        _draw_profiles(right, shown)
        best = f", best {len(shown)} of {len(ranked)}" if len(ranked) > len(shown) else ""
        left.set_title(f"IQM over {len(shown[0].by_env)} envs{best}")


def _draw_intervals(axes: Axes, shown: Sequence[Aggregate]) -> None:
    for place, each in enumerate(shown):
        if each.ci_low is not None and each.ci_high is not None:
            width = each.ci_high - each.ci_low
            axes.barh(place, width, 0.5, each.ci_low, color=COLOURS[place], alpha=0.7)
        axes.vlines(each.iqm or 0, place - 0.3, place + 0.3, color="black", linewidth=1.4)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(shown)), [_label(each) for each in shown])
    axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel="Normalised score\n(95% stratified bootstrap)")
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    axes.grid(axis="x", alpha=0.25, linewidth=0.5)


def _draw_profiles(axes: Axes, shown: Sequence[Aggregate]) -> None:
    scores = [0.0, 1.0, *(score for each in shown for score in each.scores)]
    thresholds = np.linspace(min(scores), max(scores), 301)
    profile = functools.partial(statistics.performance_profile, thresholds=thresholds)
    for place, each in enumerate(shown):
        colour, dashes = COLOURS[place], DASHES[place % len(DASHES)]
        axes.plot(thresholds, profile(each.strata), color=colour, ls=dashes, label=_label(each))
        low, high = statistics.stratified_interval(profile, each.strata, resamples=1000)
        axes.fill_between(thresholds, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set(
        title="Performance profiles",
        xlabel="Normalised score τ",
        ylabel="Share of runs with a score above τ",
        xlim=(thresholds[0], thresholds[-1]),
        ylim=(-0.02, 1.02),
    )
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), frameon=False)


def _label(each: Aggregate) -> str:
    return textwrap.fill(printable(each.label.removeprefix("algo=")), 24)
