"""Telling the user what a preset has changed, since one applies without being named."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from rlrun.config import catalog
from rlrun.config.compose import compose
from rlrun.config.groups import Option, compose_groups
from rlrun.config.layers import Layer, Sources
from rlrun.config.overrides import Job, as_text
from rlrun.config.part_defaults import with_class_defaults
from rlrun.config.schema import Config
from rlrun.core import nested
from rlrun.core.errors import UsageError

log = logging.getLogger(__name__)

ENV_CHANGES = ("env.id", "env.kwargs", "env.wrappers", "env.schedule")


def describe(config: Config, config_dirs: Sequence[Path]) -> str | None:
    """What the run has from its preset in place of the defaults. None if nothing."""
    return _account(config, config_dirs)[0]


def announce(config: Config, config_dirs: Sequence[Path]) -> None:
    """As a warning if the env is not the one that the preset was tuned on."""
    text, env_is_changed = _account(config, config_dirs)
    if text:
        log.log(logging.WARNING if env_is_changed else logging.INFO, f"Preset {text}")


def announce_sweep(jobs: Iterable[Job], sources: Sources) -> None:
    by_options = {repr([job.get(group) for group in catalog.GROUPS]): job for job in jobs}
    configs = (compose(job, sources) for job in by_options.values())
    for config in {config.preset: config for config in configs}.values():
        announce(config, sources.config_dirs)


def _account(config: Config, dirs: Sequence[Path]) -> tuple[str | None, bool]:
    if config.preset == "none":
        return None, False
    selection = Layer.of(config.to_dict(), ()).selection
    main: dict[str, Option] = {group: selection[group] for group in ("env", "algo", "addon")}
    try:
        tuned, usual = (compose_groups(main | {"preset": n}, dirs) for n in (config.preset, "none"))
    except UsageError:  # A stored config, whose options are in a --config-dir that is not given.
        return None, False
    final = nested.flatten_config(config.to_dict())
    changed = [
        as_text(key, final[key])
        for key, value in nested.differences(
            tuned.values, with_class_defaults(usual.values)
        ).items()
        # A computed value stands here as its formula.
        if key in final and (final[key] == value or "${" in str(value))
    ]
    if not changed:
        return None, False
    differing = nested.differences(config.to_dict(), tuned.values)
    if own := [key for key in differing if nested.is_under(key, ENV_CHANGES)]:
        caveat = f" It was tuned without this {own[0]}."
    else:
        caveat = ""
    return f"{config.preset} sets {' '.join(changed)}.{caveat} preset=none drops it.", bool(own)
