"""`init.from`: which tensors a new run takes from another run's checkpoint."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import jax

from rlrun.config.build import Setup
from rlrun.config.checks import state_shapes
from rlrun.config.schema import Config
from rlrun.config.warm_start import open_source
from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder

log = logging.getLogger(__name__)

ACTING, OBS_MOMENTS = "the network that acts", "the observation normaliser"
TEMPERATURE, RETURN_MOMENTS = "the temperature", "the reward normaliser"

PARTS = {
    ACTING: ("learner/params/policy", "learner/params"),
    "the value network": ("learner/params/value",),
    "the critics": ("learner/training/critics/params",),
    TEMPERATURE: ("learner/training/log_alpha",),
    OBS_MOMENTS: ("normalizer/in_use",),
    RETURN_MOMENTS: ("normalizer/returns",),
}
"""Where each part may lie in an agent's state. A part is taken whole or not at all."""

IN_CHECKPOINT = {
    "actor/params": "learner/params",
    "actor/obs_moments": "normalizer/in_use",
    "training/agent/learner/training": "learner/training",
    "training/agent/normalizer/returns": "normalizer/returns",
}


def source_of(config: Config, folder: RunFolder | None) -> Checkpoint | None:
    """For a run with `init.from`: that checkpoint, until it has one of its own."""
    if not config.init["from"]:
        return None
    if folder and folder.checkpoint("last").exists():
        return Checkpoint(folder.checkpoint("last"))
    return open_source(config.init)


def with_warm_start(setup: Setup, saved: Checkpoint, told: set[str]) -> Setup:
    """`told` holds the notices given so far, which a sweep gives once for all its runs."""
    config = setup.config
    shapes = trees.by_name(state_shapes(setup.agent))
    stored = {
        place + name.removeprefix(prefix): name
        for name in saved.names
        for prefix, place in IN_CHECKPOINT.items()
        if name.startswith(f"{prefix}/")
    }
    ours, theirs = _parts(shapes), _parts(stored)
    if (OBS_MOMENTS in ours) != (OBS_MOMENTS in theirs):
        then = str(saved.header.config["env"]["normalize_obs"]).lower()
        raise _misfit(saved, f"its networks read observations as with env.normalize_obs={then}")
    taken = [part for part in ours if part in theirs]
    if saved.header.config["learner"].get("initial_alpha") != config.learner.get("initial_alpha"):
        taken = [part for part in taken if part != TEMPERATURE]
    tensors, stored_shapes = dict[str, Any](), saved.shapes
    for part in taken:
        new = {key: shapes[name].shape for key, name in ours[part].items()}
        old = {key: stored_shapes[stored[name]] for key, name in theirs[part].items()}
        for key in new.keys() & old.keys():
            if saved.fits(stored[theirs[part][key]], shapes[ours[part][key]]):
                old[key] = new[key]
        if part == RETURN_MOMENTS and new != old:  # Of another team.
            taken = [other for other in taken if other != part]
            continue
        _require_fit(saved, part, new, old)
        wanted = {stored[theirs[part][key]]: shapes[name] for key, name in ours[part].items()}
        read = saved.fill(wanted)
        tensors |= {name: read[stored[theirs[part][key]]] for key, name in ours[part].items()}
    in_use = {name: x for name, x in tensors.items() if name.startswith("normalizer/in_use")}
    for copy in ("running", "taken"):
        tensors |= {name.replace("in_use", copy, 1): x for name, x in in_use.items()}
    for notice in _notices(saved, setup, taken, [part for part in ours if part not in taken]):
        if notice not in told:
            log.warning(notice)
            told.add(notice)
    agent = dataclasses.replace(setup.agent, warm_start=jax.device_get(tensors))
    return dataclasses.replace(setup, agent=agent)


def _parts(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each part that is there, the whole name of each tensor by its name within the part."""
    names, parts = sorted(names), {}
    for part, places in PARTS.items():
        for place in places:
            within = {n[len(place) + 1 :]: n for n in names if f"{n}/".startswith(f"{place}/")}
            if within:
                parts[part] = within
                break
    return parts


def _require_fit(saved: Checkpoint, part: str, new: dict[str, Any], old: dict[str, Any]) -> None:
    def shape(shapes: dict[str, Any], key: str) -> str:
        return str(list(shapes[key])) if key in shapes else "missing"

    if misfits := [key for key in sorted({*new, *old}) if new.get(key) != old.get(key)]:
        lines = [f"\n  {key} is {shape(old, key)} there, {shape(new, key)} here" for key in misfits]
        more = f"\n  and {len(lines) - 8} more" * (len(lines) > 8)
        raise _misfit(saved, f"in {part},{''.join(lines[:8])}{more}")


def _misfit(saved: Checkpoint, reason: str) -> UsageError:
    return UsageError(f"init.from: {saved.path} does not fit this run: {reason}.")


def _notices(saved: Checkpoint, setup: Setup, taken: list[str], fresh: list[str]) -> Iterator[str]:
    left = [*fresh, *(f"the add-on {name}" for name in setup.agent.addon_names)]
    left += ["the optimiser's state", "the buffer", "the step count, and so every schedule"]
    yield (
        f"From {saved.path}, at step {saved.header.step:,}, this run takes {', '.join(taken)}.\n"
        f"Left behind, to start anew: {', '.join(left)}."
    )
    then, now = (
        model.get("activation") for model in (saved.header.config["model"], setup.config.model)
    )
    if then != now:
        yield f"Those weights were trained with model.activation={then}, and not {now}."
    if setup.config.learner.get("name") == "crossq" and not setup.config.model.get("batch_norm"):
        yield "Those weights have no batch norm, on which crossq relies. Consider algo=sac or tqc."
