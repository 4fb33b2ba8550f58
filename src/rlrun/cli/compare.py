"""`rlrun compare`."""

from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.console import reporting
from rlrun.cli.options import AsJson


def compare(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Runs, sweeps, or folders of them.")
    ],
    plot: Annotated[
        Path | None, typer.Option(help="Draw learning curves, as .png, .pdf or .svg.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Group runs that differ only in seed, and rank the groups."""
    if as_csv and as_json:
        raise typer.BadParameter("Choose one of --csv and --json.")
    with reporting() as streams:
        from rlrun.cli import comparison as formats
        from rlrun.pipelines.compare import compare

        comparison = compare(folders, plot)
        if plot:
            streams.tell(f"Wrote {plot}")
        if as_csv or as_json:
            streams.write(formats.as_csv(comparison) if as_csv else formats.as_json(comparison))
            streams.tell(comparison.verdict)
        else:
            formats.show_table(streams, comparison)
