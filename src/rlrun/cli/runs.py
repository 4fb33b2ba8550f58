"""`rlrun runs`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.cells import cell_len, set_cell_size

from rlrun.cli.console import Streams, reporting
from rlrun.cli.options import AsJson
from rlrun.core.text import number, printable

if TYPE_CHECKING:
    from rlrun.analysis.listing import ListedRun

HEADINGS = ("folder", "started", "env", "algo", "status", "return", "overrides")
SHOWN_ELSEWHERE = ("env", "env.id", "env._target_", "algo")


def runs(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR]...", help="By default runs/.")
    ] = None,
    sort: Annotated[
        Literal["date", "return"], typer.Option(help="The newest or the best comes first.")
    ] = "date",
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Such as 12h, 7d, 2w or a date.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A key of the config, or status. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, one on each line."""
    with reporting() as streams:
        from rlrun.analysis.listing import list_runs

        found = list_runs(folders or [Path("runs")], since, where or [])
        found.sort(key=lambda run: run.started, reverse=True)
        if sort == "return":
            found.sort(key=lambda run: math.inf if run.eval_return is None else -run.eval_return)
        if as_json:
            records = [vars(run) | {"started": run.started.isoformat()} for run in found]
            streams.write(json.dumps(records, indent=2, default=str) + "\n")
        elif found:
            _show(streams, found)
        else:
            streams.tell("No run matches.")


def _show(streams: Streams, found: list["ListedRun"]) -> None:
    """Padded by hand, since Rich takes seconds to lay out a table of a thousand rows."""
    rows = [HEADINGS, *(tuple(map(_on_one_line, _cells(run))) for run in found)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *cells, score, overrides in rows:
        padded = [
            cell + " " * (width - cell_len(cell))
            for cell, width in zip(cells, widths, strict=False)
        ]
        line = "  ".join([*padded, score.rjust(widths[-2]), ""])
        room = max(streams.out.width - cell_len(line), 12)
        if streams.fits_screen and cell_len(overrides) > room:
            overrides = set_cell_size(overrides, room - 3) + "..."
        lines.append(f"{line}{overrides}".rstrip() + "\n")
    streams.out.file.write("".join(lines))


def _cells(run: "ListedRun") -> list[str]:
    own = {key: value for key, value in run.overrides.items() if key not in SHOWN_ELSEWHERE}
    overrides = " ".join(f"{key}={_value(value)}" for key, value in own.items())
    started = f"{run.started:%Y-%m-%d %H:%M}"
    return [
        str(run.run_dir),
        started,
        run.env,
        run.algo,
        run.status,
        number(run.eval_return),
        overrides,
    ]


def _value(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # As from train.steps=1e5.
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace('"', "")


def _on_one_line(cell: str) -> str:
    return printable(cell).replace("\n", r"\n")
