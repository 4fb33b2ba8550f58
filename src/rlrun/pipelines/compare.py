"""`rlrun compare`: find runs, group those that differ only in seed, and rank the groups."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rlrun.analysis.finding import find_runs, read_runs
from rlrun.analysis.groups import Group, group_runs, judge


class Comparison(NamedTuple):
    groups: list[Group]
    """Best first."""
    verdict: str


def compare(paths: Sequence[Path], plot_file: Path | None = None) -> Comparison:
    folders = {path.resolve(): path for top in paths for path in find_runs(top)}
    groups = group_runs(read_runs(folders.values()))
    verdict = judge(groups)
    if plot_file:
        from rlrun.analysis.plot import plot  # Matplotlib is slow to import.

        plot(groups, plot_file)
    return Comparison(groups, verdict)
