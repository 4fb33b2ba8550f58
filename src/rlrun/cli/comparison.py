"""A comparison as a table, as JSON and as CSV."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Column, Table

from rlrun.analysis.groups import Group
from rlrun.cli.console import Streams, text
from rlrun.core.text import number
from rlrun.pipelines.compare import Comparison


def show_table(streams: Streams, comparison: Comparison, show_all: bool = False) -> None:
    out, groups = streams.out, comparison.groups
    if not streams.fits_screen:
        out.width = 10**6
    count = len(groups)
    if out.is_terminal and not show_all:
        room = out.height - 3 - len(text(comparison.verdict).wrap(out, out.width))
        count = min(count, max(room, 1))
        while count > 3 and len(out.render_lines(_table(comparison, count, streams))) > room:
            count -= 1
    out.print(_table(comparison, count, streams))
    if count < len(groups):
        streams.say(f"{len(groups) - count} more groups are not shown. See --all.", "dim")
    streams.say(comparison.verdict, "bold")


def _table(comparison: Comparison, count: int, streams: Streams) -> Table:
    gap, groups = "\n" if streams.fits_screen else " ", comparison.groups[:count]
    labels = (
        "runs",
        f"IQM{gap}{comparison.measure}",
        f"95% bootstrap{gap}interval",
        f"P(best{gap}beats it)",
    )
    table = Table(
        Column("settings", overflow="fold"),
        *(Column(text(label), justify="right", no_wrap=True) for label in labels),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    folders = [group.best_run for group in groups if group.best_run]
    if folders:
        # A common folder stands once, in the heading, where the screen may be narrow.
        parents = {folder.parent for folder in folders}
        home = parents.pop() if len(parents) == 1 and streams.fits_screen else Path()
        title = "best run" if home == Path() else f"best run in {home}/"
        table.add_column(text(title), overflow="fold")
    for group in groups:
        others = (f"+{count} {status}" for status, count in group.unfinished.items())
        table.add_row(
            text(group.label.replace("\n", gap)),
            gap.join([str(len(group.scores)), *others]),
            number(group.iqm),
            "-" if group.ci_low is None else f"{number(group.ci_low)} to {number(group.ci_high)}",
            "-" if group.p_best_better is None else f"{group.p_best_better:.2f}",
            *([text(run if home == Path() else run.name)] if (run := group.best_run) else []),
        )
    return table


def as_json(comparison: Comparison) -> str:
    records = [
        _record(group)
        | {"returns": group.scores, "run_dirs": [str(r.run_dir) for r in group.finished]}
        for group in comparison.groups
    ]
    return json.dumps(records, indent=2) + "\n"


def as_csv(comparison: Comparison) -> str:
    records = [_record(group) | {"overrides": group.label} for group in comparison.groups]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(records[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {key: _escape_formula(value) for key, value in record.items()} for record in records
    )
    return buffer.getvalue()


def _record(group: Group) -> dict[str, Any]:
    return {
        "overrides": group.overrides,
        "env": group.env_name,
        "runs": len(group.scores),
        "unfinished": sum(group.unfinished.values()),
        "iqm": group.iqm,
        "ci_low": group.ci_low,
        "ci_high": group.ci_high,
        "p_best_better": group.p_best_better,
        "task": group.env,
        "best_run": group.best_run and str(group.best_run),
    }


def _escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(value, str):
        return value
    shown = text(value).plain
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown
