"""`init.from`: a new run takes each network of another run's whose name and shapes fit."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from rlrun.assembly.build import Setup
from rlrun.assembly.checks import state_shapes
from rlrun.config.schema import Config
from rlrun.config.warm_start import open_source
from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.protocols import Learner
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder

log = logging.getLogger(__name__)

ACTING, TEMPERATURE, OBS_MOMENTS = "policy", "log_alpha", "in_use"

IN_WORDS = {
    ACTING: "the network that acts",
    "value": "the value network",
    "critics": "the critics",
    TEMPERATURE: "the temperature",
    OBS_MOMENTS: "the observation normaliser",
    "returns": "the reward normaliser",
}

IN_CHECKPOINT = {
    "actor/params": "learner/params",
    "actor/obs_moments": "normalizer/in_use",
    "training/agent/learner/training": "learner/training",
    "training/agent/normalizer/returns": "normalizer/returns",
}

NOT_LEARNT = re.compile(r"(^|/)(target|opt_state|moments|updates|mu|nu|trace|early)(/|$)")
"""Names within a learner's state that are no network's: targets, optimisers and waiting sums."""

Tensors = dict[str, str]
"""The whole name of each tensor of a network, by its name within that."""


def source_of(config: Config, folder: RunFolder | None) -> Checkpoint | None:
    """For a run with `init.from`: that checkpoint, until it has one of its own."""
    if not config.init["from"]:
        return None
    if folder and folder.checkpoint("last").exists():
        return Checkpoint(folder.checkpoint("last"))
    return open_source(config.init)


def with_warm_start(setup: Setup, saved: Checkpoint, told: set[str]) -> Setup:
    """`told` holds the notices given so far, which a sweep gives once for all its runs."""
    shapes = trees.by_name(state_shapes(setup.agent))
    stored = {
        place + name.removeprefix(prefix): name
        for name in saved.names
        for prefix, place in IN_CHECKPOINT.items()
        if name.startswith(f"{prefix}/")
    }
    normalizers = [name for name in shapes if re.match("normalizer/(in_use|returns)/", name)]
    ours = _networks([*_learnt_tensors(setup.agent.learner), *normalizers])
    theirs = {
        network: {key: stored[name] for key, name in tensors.items()}
        for network, tensors in _networks(stored).items()
    }
    if (OBS_MOMENTS in ours) != (OBS_MOMENTS in theirs):
        then = str(saved.header.config["env"]["normalize_obs"]).lower()
        raise _misfit(saved, f"its networks read observations as with env.normalize_obs={then}")
    first_alpha = setup.config.learner.get("initial_alpha")
    if saved.header.config["learner"].get("initial_alpha") != first_alpha:
        theirs.pop(TEMPERATURE, None)

    tensors, taken, fresh = dict[str, Any](), [], []
    for network, own in ours.items():
        other = theirs.get(network, {})
        misfits = _misfits(saved, {key: shapes[name] for key, name in own.items()}, other)
        if misfits and network in (ACTING, OBS_MOMENTS):
            more = f"\n  and {len(misfits) - 8} more" if len(misfits) > 8 else ""
            raise _misfit(saved, f"in {_in_words(network)},{''.join(misfits[:8])}{more}")
        if misfits:
            fresh.append(_in_words(network) + (" (of other shapes there)" if other else ""))
            continue
        read = saved.fill({other[key]: shapes[name] for key, name in own.items()})
        tensors |= {name: read[other[key]] for key, name in own.items()}
        taken.append(_in_words(network))
    if not any(name.startswith("learner/") for name in tensors):
        raise _misfit(saved, f"it has none of {', '.join(fresh)}")
    in_use = {name: x for name, x in tensors.items() if name.startswith("normalizer/in_use")}
    for copy in ("running", "taken"):
        tensors |= {name.replace("in_use", copy, 1): x for name, x in in_use.items()}

    unused = [n for n in theirs if n not in ours and _has_layers(theirs[n].values())]
    for notice in _notices(saved, setup, taken, fresh, list(map(_in_words, unused))):
        if notice not in told:
            log.warning(notice)
            told.add(notice)
    agent = dataclasses.replace(setup.agent, warm_start=jax.device_get(tensors))
    return dataclasses.replace(setup, agent=agent)


def _learnt_tensors(learner: Learner) -> list[str]:
    """Those of its state that are no optimiser's, no count, and no target's copy of another."""
    names, seen = list[str](), set[int]()

    def is_optax(node: Any) -> bool:
        return type(node).__module__.startswith("optax")

    def find(learner: Learner) -> None:
        state = learner.init(jax.random.key(0))
        for keys, leaf in jax.tree.leaves_with_path(state, is_optax):
            name = f"learner/{trees.name_of(keys)}"
            if name.startswith("learner/params") or not (
                is_optax(leaf)
                or NOT_LEARNT.search(name)
                or id(leaf) in seen
                or not jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
            ):
                names.append(name)
                seen.add(id(leaf))

    jax.eval_shape(find, learner)
    return names


def _networks(names: Iterable[str]) -> dict[str, Tensors]:
    """A network is named by its key in the state. `params` are the one that acts, or several."""
    paths = [name.split("/") for name in names]
    params = [path[2:] for path in paths if path[:2] == ["learner", "params"]]
    # The params of one network have a layer directly within them, or are those of a team.
    are_several = all(len(path) > 1 for path in params) and not any(
        path[1:] == ["kernel"] or re.match(r"agent_\d+$", path[0]) for path in params
    )
    networks: dict[str, Tensors] = {}
    for path in paths:
        within = path[2:] if path[0] == "learner" else path[1:]
        if path[:2] == ["learner", "params"] and not are_several:
            within = [ACTING, *within]
        network, *rest = within or path[-1:]
        networks.setdefault(network, {})["/".join(rest)] = "/".join(path)
    return networks


def _misfits(saved: Checkpoint, wanted: dict[str, Any], stored: Tensors) -> list[str]:
    """A line for each tensor that differs."""
    lines = []
    for key in sorted({*wanted, *(key for key in stored if not NOT_LEARNT.search(key))}):
        if key in wanted and key in stored and saved.fits(stored[key], wanted[key]):
            continue
        there = list(saved.shapes[stored[key]]) if key in stored else "missing"
        here = list(wanted[key].shape) if key in wanted else "missing"
        lines.append(f"\n  {key} is {there} there, {here} here")
    return lines


def _has_layers(names: Iterable[str]) -> bool:
    return any(name.endswith("/kernel") and not NOT_LEARNT.search(name) for name in names)


def _misfit(saved: Checkpoint, reason: str) -> UsageError:
    return UsageError(f"init.from: {saved.path} does not fit this run: {reason}.")


def _in_words(network: str) -> str:
    return IN_WORDS.get(network, f"the network '{network}'")


def _notices(
    saved: Checkpoint, setup: Setup, taken: list[str], fresh: list[str], unused: list[str]
) -> Iterator[str]:
    left = [*fresh, *(f"the add-on {name}" for name in setup.agent.addon_names)]
    left += ["the optimiser's state", "the buffer", "the step count, and so every schedule"]
    yield (
        f"From {saved.path}, at step {saved.header.step:,}, this run takes {', '.join(taken)}.\n"
        f"Left behind, to start anew: {', '.join(left)}."
        + (f"\nThis run has no place for {', '.join(unused)}." if unused else "")
    )
    then, now = (
        model.get("activation") for model in (saved.header.config["model"], setup.config.model)
    )
    if then != now:
        yield f"Those weights were trained with model.activation={then}, and not {now}."
    if setup.config.learner.get("name") == "crossq" and not setup.config.model.get("batch_norm"):
        yield "Those weights have no batch norm, on which crossq relies. Consider algo=sac or tqc."
