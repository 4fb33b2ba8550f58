"""`rlrun list`."""

from typing import Annotated

import typer

from rlrun.cli import completion
from rlrun.cli.console import reporting
from rlrun.cli.options import ConfigDirs


def list_options(
    group: Annotated[
        str | None,
        typer.Argument(
            help="By default all groups.", show_default=False, autocompletion=completion.groups
        ),
    ] = None,
    config_dir: ConfigDirs = None,
) -> None:
    """List the options of each config group."""
    with reporting() as streams:
        from rlrun.config import catalog

        for name, options in catalog.listing(group, config_dir or []).items():
            streams.say(name, "bold")
            for option, summary in options.items():
                streams.say(f"  {option:<{max(map(len, options))}}  {summary}")
