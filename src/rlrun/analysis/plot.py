"""`rlrun compare --plot`: learning curves with bands."""

import contextlib
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from rlrun.analysis import statistics
from rlrun.analysis.groups import Group
from rlrun.analysis.reading import RETURN, Metric
from rlrun.core.errors import UsageError, warn_once
from rlrun.core.text import printable
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import curve, read_metrics

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", "-.", ":")
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "text.parse_math": False,  # A label is the user's text.
}
MAX_POINTS = 200


def plot(groups: Sequence[Group], path: Path, metric: Metric = RETURN) -> None:
    """One panel for each env, with its best groups."""
    envs = list(dict.fromkeys(group.env for group in groups if group.scores))
    if not envs:
        raise UsageError("There is nothing to plot: no run has finished.")
    panels = {env: [g for g in groups if g.env == env and g.scores] for env in envs}
    shown = [group for ranked in panels.values() for group in ranked[: len(COLOURS)]]
    wrapped_lines = sum(_wrapped(group.label).count("\n") for group in shown)
    with saved_figure(path, width=5 * len(envs), height=3.6 + 0.16 * wrapped_lines) as figure:
        methods = sorted({group.method for group in shown})
        for env, axes in zip(envs, figure.subplots(1, len(envs), squeeze=False)[0], strict=True):
            _draw_panel(axes, env, panels[env], methods, metric)


@contextlib.contextmanager
def saved_figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
            raise UsageError(
                f"A plot's name must end in .png, .pdf or .svg, which {path} does not."
            )
        yield figure
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=200, bbox_inches="tight")


def _draw_panel(
    axes: Axes, env: str, groups: Sequence[Group], methods: list[str], metric: Metric
) -> None:
    """A group's place among `methods` gives its style, so that it is the same in each panel."""
    shown = groups[: len(COLOURS)]
    logs = [
        [read_metrics(RunFolder(r.run_dir).metrics_file) for r in group.finished] for group in shown
    ]

    def fewest_points(name: str) -> int:
        return min(len(curve(log, name)[0]) for runs in logs for log in runs)

    kind = "train" if fewest_points("eval/return") < 3 <= fewest_points("train/return") else "eval"
    for rank, (group, runs) in enumerate(zip(shown, logs, strict=True)):
        curves = [each for log in runs if (each := curve(log, metric.name or f"{kind}/return"))[0]]
        if not curves:
            warn_once(f"{group.label} has no metrics to draw.")
            continue
        steps, values = _on_common_steps(curves)
        turn, place = divmod(methods.index(group.method), len(COLOURS))
        twins = sum(other.method == group.method for other in shown[:rank])
        dashes = DASHES[(place + turn + twins) % len(DASHES)]
        style: Any = {"color": COLOURS[place], "linestyle": dashes, "linewidth": 1.6}
        label = f"{_wrapped(group.label)} (n = {len(curves)})"
        marker = "o" if len(steps) < 3 else ""
        axes.plot(steps, statistics.iqm(values), label=label, marker=marker, **style)
        if len(curves) > 1:
            low, high = statistics.iqm_interval(values, resamples=1000)
            axes.fill_between(steps, low, high, color=COLOURS[place], alpha=0.18, linewidth=0)
    measure = metric.name or ("Training return" if kind == "train" else "Evaluation return")
    title = printable(env)
    if len(groups) > len(shown):
        title += f" (best {len(shown)} of {len(groups)})"
    axes.set(
        title=title,
        xlabel="Environment steps",
        ylabel=f"{printable(measure)}\n(IQM, 95% bootstrap interval)",
    )
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25, linewidth=0.5)
    short = max(len(group.label) for group in shown) < 26
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=1 + short, frameon=False)


def _wrapped(label: str) -> str:
    return textwrap.fill(printable(label), 60, max_lines=4, placeholder=" ...")


def _on_common_steps(
    curves: Sequence[tuple[list[int], list[float]]],
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Steps, and `[step, run]` values. A run that stopped early keeps its last value."""
    steps = np.unique(np.concatenate([own for own, _ in curves]))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, MAX_POINTS).round().astype(int))]
    return steps, np.stack([np.interp(steps, own, values) for own, values in curves], axis=1)
