"""`rlrun train` and `rlrun resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rlrun.cli import completion, tune
from rlrun.cli.console import Streams, reporting
from rlrun.cli.options import ConfigDirs, ConfigFile, Overrides, Quiet, Trust
from rlrun.system.process import lasting_imports

if TYPE_CHECKING:
    from rlrun.sweeps.grid import SweepResult


def train(
    overrides: Overrides = None,
    multirun: Annotated[
        bool, typer.Option("--multirun", "-m", help="Sweep over values such as seed=0,1,2.")
    ] = False,
    cfg: Annotated[
        Literal["job"] | None, typer.Option(help="Print the config, and do not train.")
    ] = None,
    config: ConfigFile = None,
    config_dir: ConfigDirs = None,
    quiet: Quiet = False,
) -> None:
    """Train an agent, or a sweep of them."""
    with reporting(quiet) as streams:
        with lasting_imports():
            from rlrun.cli import summary
            from rlrun.cli.display import Display
            from rlrun.config.overrides import several_values
            from rlrun.config.request import Request
            from rlrun.pipelines.train import configs_as_yaml, train

        request = Request.of(overrides or [], config, config_dir or [])
        if multirun := multirun or request.wants_multirun:
            request = request.for_sweep()
        elif swept := [override for override in request.overrides if override.is_sweep]:
            raise several_values(swept[0], "To sweep over them, add --multirun.")
        if cfg:
            streams.write(configs_as_yaml(request, multirun))
        elif multirun:
            from rlrun.pipelines import sweep

            with Display(streams, quiet) as display:
                finished = sweep.start(request, display, display.announce)
            _close_sweep(streams, finished)
        else:
            with Display(streams, quiet) as display:
                result = train(request, display)
            summary.show_run(streams, result, quiet)


def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Of a run, a sweep or a tuning.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            help="Such as train.steps=N, which extends a run.",
            show_default=False,
            autocompletion=completion.overrides,
        ),
    ] = None,
    quiet: Quiet = False,
    trust: Trust = False,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Go on although metrics.jsonl has lost lines.")
    ] = False,
) -> None:
    """Continue a run, or every unfinished run of a sweep, exactly where it stopped."""
    with reporting(quiet) as streams:
        with lasting_imports():
            from rlrun.cli import summary
            from rlrun.cli.display import Display
            from rlrun.pipelines.resume import resume
            from rlrun.runs.folder import TUNE_FILE, holds_sweep
            from rlrun.training.resuming import Consent

        consent = Consent(trust, allow_gaps)
        if (folder / TUNE_FILE).exists():
            tune.resume(streams, folder, overrides or [], quiet, trust)
        elif holds_sweep(folder):
            from rlrun.pipelines import sweep

            with Display(streams, quiet) as display:
                finished = sweep.resume(folder, overrides or [], display, display.announce, consent)
            _close_sweep(streams, finished)
        else:
            with Display(streams, quiet) as display:
                result = resume(folder, overrides or [], display, consent)
            summary.show_run(streams, result, quiet or not display.runs)


def _close_sweep(streams: Streams, sweep: "SweepResult") -> None:
    from rlrun.cli import summary

    if not summary.show_sweep(streams, sweep):
        raise typer.Exit(1)
