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
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rank by this metric's last value.")
    ] = None,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower is better.")] = False,
    across_envs: Annotated[
        bool, typer.Option("--across-envs", help="One row an algorithm, on normalised scores.")
    ] = False,
    bounds: Annotated[
        list[str] | None,
        typer.Option(metavar="ENV=ZERO,ONE", help="The scores that --across-envs maps to 0 and 1."),
    ] = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="Show more groups than fit on the screen.")
    ] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Group runs that differ only in seed, and rank the groups."""
    if as_csv and as_json:
        raise typer.BadParameter("Choose one of --csv and --json.")
    if bounds and not across_envs:
        raise typer.BadParameter("--bounds applies to --across-envs.")
    with reporting() as streams:
        from rlrun.analysis.across_envs import parse_bounds
        from rlrun.analysis.reading import Metric
        from rlrun.cli import comparison as formats
        from rlrun.pipelines.compare import compare

        scales = parse_bounds(bounds or []) if across_envs else None
        comparison = compare(folders, plot, Metric(metric, minimize), scales)
        if plot:
            streams.tell(f"Wrote {plot}")
        if as_csv or as_json:
            streams.write(formats.as_csv(comparison) if as_csv else formats.as_json(comparison))
            streams.tell(comparison.verdict)
        else:
            formats.show_table(streams, comparison, show_all)
