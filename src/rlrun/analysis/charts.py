"""The charts of a report, as data URLs. All words stay in the page, which escapes them."""

import base64
import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rlrun.analysis.plot import COLOURS, STYLE
from rlrun.core.text import number

OURS, THEIRS, LIMIT = COLOURS[0], COLOURS[1], COLOURS[6]
WIDTH = 4.4
"""In inches. A phone shows that whole, with legible figures."""


class Line(NamedTuple):
    x: Sequence[float]
    y: Sequence[float]
    colour: str = OURS
    interval: Sequence[Sequence[float]] | None = None


def lines(drawn: Sequence[Line], levels: dict[str, float], height: float = 2.4) -> str:
    """With a dashed line at each of the `levels`, by its colour."""
    with contextlib.ExitStack() as stack:
        axes = _axes(stack, height)
        for x, y, colour, interval in drawn:
            axes.plot(x, y, color=colour, linewidth=1.4, marker="o" if len(x) < 25 else "", ms=3)
            if interval:
                axes.fill_between(x, *np.transpose(interval), color=colour, alpha=0.2, lw=0)
        for colour, level in levels.items():
            axes.axhline(level, color=colour, linestyle="--", linewidth=1.2)
        return _as_address(axes)


def histogram(values: Sequence[float], level: float) -> str:
    with contextlib.ExitStack() as stack:
        axes = _axes(stack, 2.4)
        axes.hist(values, bins=min(len(set(values)), 25), color=OURS, rwidth=0.9)
        axes.axvline(level, color=LIMIT, linestyle="--", linewidth=1.2)
        return _as_address(axes)


def _axes(stack: contextlib.ExitStack, height: float) -> Axes:
    stack.enter_context(mpl.rc_context(STYLE | {"svg.hashsalt": "rlrun"}))
    figure = Figure(figsize=(WIDTH, height))
    # Fixed margins, so that the steps of charts above one another line up.
    axes: Any = figure.add_axes((0.16, 0.28 / height, 0.79, 1 - 0.36 / height))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4 if axis is axes.xaxis or height > 2 else 2))
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(round(value, 12) + 0.0)))
    axes.grid(alpha=0.25, linewidth=0.5)
    return axes  # type: ignore[no-any-return]


def _as_address(axes: Any) -> str:
    file = io.BytesIO()
    axes.figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
