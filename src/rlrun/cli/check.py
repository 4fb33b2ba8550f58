"""`rlrun check` and `rlrun conform`."""

import typer

from rlrun.cli.console import reporting
from rlrun.cli.options import ConfigDirs, ConfigFile, Overrides


def check(
    overrides: Overrides = None, config: ConfigFile = None, config_dir: ConfigDirs = None
) -> None:
    """Say whether a config and its env can train, without training."""
    with reporting() as streams:
        from rlrun.config.overrides import several_values
        from rlrun.config.request import Request
        from rlrun.pipelines.check import check

        request = Request.of(overrides or [], config, config_dir or [])
        if swept := [override for override in request.overrides if override.is_sweep]:
            raise several_values(swept[0], "Give one here. rlrun train --multirun checks them all.")
        for label, finding in check(request).items():
            streams.say(f"{label:<14}{finding}")
        streams.say("OK: this config can train.", "bold green")


def conform(overrides: Overrides = None, config_dir: ConfigDirs = None) -> None:
    """Test an algorithm: learning, reproducibility, resuming, sweeps, loading, GPU/TPU export."""
    with reporting() as streams:
        from rlrun.cli.summary import show_conformance
        from rlrun.conformance.fixture import Subject
        from rlrun.conformance.suite import conform

        if not show_conformance(streams, conform(Subject(overrides or [], config_dir or []))):
            raise typer.Exit(1)
