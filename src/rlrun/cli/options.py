"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli import completion

Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        help="Such as env=cartpole, algo=dqn or learner.lr=3e-4.",
        show_default=False,
        autocompletion=completion.overrides,
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="A whole or partial config. Overrides apply on top of it."),
]
ConfigDirs = Annotated[
    list[Path] | None, typer.Option("--config-dir", help="A folder with more group files.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Trust = Annotated[
    bool, typer.Option("--trust", help="Run whatever code someone else's run names, from now on.")
]
