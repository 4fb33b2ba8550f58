"""A comparison as a table, as JSON and as CSV."""

import csv
import io
import json
from typing import Any

from rich import box
from rich.table import Column, Table

from rlrun.analysis.groups import Group
from rlrun.cli.console import Streams, text
from rlrun.core.text import number
from rlrun.pipelines.compare import Comparison


def show_table(streams: Streams, comparison: Comparison) -> None:
    # A program that reads the table needs each row on one line, however long.
    gap = "\n" if streams.out.is_terminal else " "
    labels = ("runs", "IQM return", f"95% bootstrap{gap}interval", "P(best beats it)")
    columns = (Column(label, justify="right", no_wrap=True) for label in labels)
    table = Table(
        Column("settings", overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False
    )
    for group in comparison.groups:
        table.add_row(
            text(gap.join(group.overrides).replace("\n", gap) or group.label),
            gap.join(
                [
                    str(len(group.scores)),
                    *(f"+{count} {status}" for status, count in group.unfinished.items()),
                ]
            ),
            number(group.iqm),
            "-" if group.ci_low is None else f"{number(group.ci_low)} to {number(group.ci_high)}",
            "-" if group.p_best_better is None else f"{group.p_best_better:.2f}",
        )
    if not streams.out.is_terminal:
        streams.out.width = 10**6
    streams.out.print(table)
    streams.say(comparison.verdict, "bold")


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
    }


def _escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(value, str):
        return value
    shown = text(value).plain
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown
