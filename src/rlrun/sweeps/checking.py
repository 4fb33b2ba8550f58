"""What is checked of a stored sweep or search, before any of its runs goes on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.assembly import trust
from rlrun.core import nested
from rlrun.runs import ownership
from rlrun.runs.folder import RunFolder
from rlrun.sweeps.launchers import EXTRA_FOR_LAUNCHER, ON_THIS_MACHINE

HARMLESS = ("hydra/sweeper", "hydra.sweeper.sampler", "hydra.sweeper.direction")


def remember_settings(settings: Mapping[str, Any]) -> None:
    for setting in _risky(settings):
        ownership.remember(*setting)


def check_folder(
    path: Path, runs: Sequence[RunFolder], settings: Mapping[str, Any], trusted: bool
) -> None:
    """`settings` are those of its stored launcher and sweeper that will be used."""
    is_own = bool(runs) and ownership.was_made_here(runs[0])
    trust.check_links(path, is_own, trusted)
    if trusted:
        remember_settings(settings)
    for key, value in _risky(settings):
        if not (is_own or ownership.is_remembered(key, value)):
            raise trust.refusal(f"{path} sets {key}={value}, which may run commands or write files")


def _risky(settings: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Text, such as Slurm's `setup` commands or a storage's path, as opposed to numbers."""
    launchers = (*ON_THIS_MACHINE, *EXTRA_FOR_LAUNCHER)
    return [
        (key, value)
        for key, value in nested.flatten(settings).items()
        if isinstance(value, str | list)
        and value
        and not (key.startswith(HARMLESS) and str(value).isalpha())
        and not (key == "hydra/launcher" and value in launchers)
    ]
