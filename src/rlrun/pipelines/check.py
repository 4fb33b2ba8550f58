"""`rlrun check`: build a config's parts, trace one iteration, and say what was found."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import jax
from rich.filesize import decimal

from rlrun.assembly import checks
from rlrun.assembly.build import Setup
from rlrun.config import presets
from rlrun.config.request import Request
from rlrun.core.text import number
from rlrun.data import table
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.inference.scales import measure_scales
from rlrun.protocols import UsesExpert
from rlrun.system import runtime
from rlrun.training.preflight import Preflight


def check(request: Request) -> dict[str, str]:
    """The findings, by topic."""
    with _roles_of_columns() as columns:
        checked = Preflight()(request.config())
    setup, device = checked.setup, runtime.describe(checked.devices[0])
    checks.check_iteration(setup.agent)
    config, spaces, state = setup.config, setup.agent.spaces, checks.state_shapes(setup.agent)
    kind = "in JAX"
    if config.train.offline:
        kind = "not stepped in training"
    elif not isinstance(setup.env, JaxVectorEnv):
        kind = f"in Python ({setup.env.manager}, in_loop={str(setup.env.in_loop).lower()})"
    parameters = sum(leaf.size for leaf in jax.tree.leaves(state.learner.params))
    preset = presets.describe(config, request.sources.config_dirs)
    return {
        "env": f"{config.env.id or config.env.name}, {config.env.num_envs} envs, {kind}",
        "observations": str(spaces.obs),
        "actions": f"{spaces.action}{', with masks' * spaces.masked}",
        **({"agents": ", ".join(map(str, spaces.agents))} if spaces.agents else {}),
        **columns,
        **(_describe_data(setup) if config.train.offline else _describe_scales(setup)),
        "algo": f"{config.algo}, preset {config.preset}, {parameters:,} parameters",
        **({"preset": preset} if preset else {}),
        "memory": f"{decimal(checks.size_of(state))} on {device}",
    }


@contextmanager
def _roles_of_columns() -> Iterator[dict[str, str]]:
    """What a run gives as a notice on reading a table is a finding here."""
    found = {}

    def is_other_notice(record: logging.LogRecord) -> bool:
        if roles := getattr(record, "roles", None):
            found["columns"] = "; ".join(roles)
        return not roles

    table.log.addFilter(is_other_notice)
    try:
        yield found
    finally:
        table.log.removeFilter(is_other_notice)


def _describe_data(setup: Setup) -> dict[str, str]:
    steps = cast(UsesExpert, setup.agent.buffer).expert.steps()
    episodes, reward = (
        int((steps.terminated | steps.truncated).sum()),
        float(steps.reward.sum(dtype=float)),
    )
    ends = f"{episodes:,} episodes of which {int(steps.terminated.sum()):,} terminate"
    return {"data": f"{len(steps.reward):,} steps, {ends}, mean return {number(reward / episodes)}"}


def _describe_scales(setup: Setup) -> dict[str, str]:
    config, (observations, rewards, lengths) = setup.config, measure_scales(setup)

    def span(values: Any) -> str:
        return f"from {number(float(values.min()))} to {number(float(values.max()))}"

    length = f"{number(lengths.mean())} steps an episode" if len(lengths) else "no episode ended"
    found = {"random play": f"{len(rewards):,} steps, {length}"}
    if observations.size:
        scaled = (
            "normalised" if checks.state_shapes(setup.agent).actor.obs_moments else "not normalised"
        )
        spreads = span(observations.std(axis=0, dtype=float))
        found["obs scale"] = f"{span(observations)}, standard deviations {spreads}; {scaled}"
    is_scaled = config.learner.get("normalize_value") or config.env.normalize_reward
    scaled = "normalised" if is_scaled else "not normalised"
    found["reward scale"] = f"{span(rewards)}, mean {number(float(rewards.mean()))}; {scaled}"
    return found
