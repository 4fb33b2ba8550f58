"""`rlrun check`: build a config's parts, trace one iteration, and say what was found."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import jax
import numpy as np
from rich.filesize import decimal

from rlrun.assembly import checks
from rlrun.assembly.build import Setup
from rlrun.assembly.random_play import random_steps
from rlrun.config import presets
from rlrun.config.request import Request
from rlrun.core.errors import RunError
from rlrun.core.text import number
from rlrun.data import table
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.envs.python.manager import PythonEnv
from rlrun.loops.evaluation import eval_episode
from rlrun.spaces.entities import advice_on_picks, with_advice_on_picks
from rlrun.spaces.kinds import Box
from rlrun.spaces.signature import Spaces
from rlrun.system import runtime
from rlrun.training.auto import AutoSettings
from rlrun.training.preflight import Preflight

MOST_STEPS, MOST_SECONDS, MOST_NUMBERS = 1000, 2.0, 10**7
"""Where the random play ends that shows an env's scales."""


def check(request: Request) -> dict[str, str]:
    """The findings, by topic."""
    preflight = Preflight()
    settled = AutoSettings(preflight)(request.job(), request.sources)
    with _roles_of_columns() as columns:
        checked = preflight(request.config(settled.values))
    setup, device = checked.setup, runtime.describe(checked.devices[0])
    checks.check_iteration(setup.agent)
    config, spaces, state = setup.config, setup.agent.spaces, checks.state_shapes(setup.agent)
    kind = "in JAX"
    if setup.env is None:
        kind = "not stepped in training"
    elif not isinstance(setup.env, JaxVectorEnv):
        kind = f"in Python ({setup.env.manager}, in_loop={str(setup.env.in_loop).lower()})"
    parameters = sum(leaf.size for leaf in jax.tree.leaves(state.learner.params))
    try:
        measured = _describe_scales(setup) if setup.env else _describe_data(setup)
    except RunError as error:
        raise with_advice_on_picks(error, spaces) from None
    preset = presets.describe(config, request.sources.config_dirs)
    return {
        "env": f"{config.env.id or config.env.name}, {config.env.num_envs} envs, {kind}",
        "observations": str(spaces.obs),
        "actions": f"{spaces.action}{', with masks' if spaces.masked else ''}",
        **({"agents": ", ".join(map(str, spaces.agents))} if spaces.agents else {}),
        **_describe_sets(spaces),
        **columns,
        **measured,
        "algo": f"{config.algo}, preset {config.preset}, {parameters:,} parameters",
        **({"preset": preset} if preset else {}),
        **({"auto": " ".join(settled.notices)} if settled.notices else {}),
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


def _describe_sets(spaces: Spaces) -> dict[str, str]:
    if picked := dict.fromkeys(each.name for each in spaces.picked.values()):
        return {"picks": f"a row of {' and of '.join(picked)}"}
    return {"picks": f"nothing. {advice}"} if (advice := advice_on_picks(spaces)) else {}


def _describe_data(setup: Setup) -> dict[str, str]:
    steps = setup.agent.expert.steps()
    episodes, reward = (steps.terminated | steps.truncated).sum(), steps.reward.sum(dtype=float)
    ends = f"{episodes:,} episodes of which {steps.terminated.sum():,} terminate"
    return {"data": f"{len(steps.reward):,} steps, {ends}, mean return {number(reward / episodes)}"}


def _play_at_random(setup: Setup) -> tuple[Any, Any, Any, Any]:
    """All Boxes' entries as `[step, entry]`, the rewards, episodes' lengths and steps' seconds."""
    spaces, episode = setup.agent.spaces, eval_episode(setup.config.seed, 0, 0)
    boxes = [x for x in spaces.leaves if isinstance(x.space, Box) and x not in spaces.row_masks]
    observations, rewards, ends, seconds, deadline = [], [], [0], list[float](), None
    with closing(random_steps(setup, episode, MOST_STEPS, seconds)) as played:
        for step, (obs, reward, ended) in enumerate(played, 1):
            deadline = deadline or time.monotonic() + MOST_SECONDS
            entries = [spaces.array(obs.value, leaf).ravel() for leaf in boxes]
            observations.append(np.concatenate([[], *entries], dtype=np.float32))
            rewards.append(reward)
            ends += [step] if ended else []
            if step * observations[0].size > MOST_NUMBERS or time.monotonic() > deadline:
                break
    return np.array(observations), np.array(rewards), np.diff(ends), np.array(seconds)


def _describe_scales(setup: Setup) -> dict[str, str]:
    config, (observations, rewards, lengths, seconds) = setup.config, _play_at_random(setup)

    def span(values: Any) -> str:
        return f"from {number(float(values.min()))} to {number(float(values.max()))}"

    length = f"{number(lengths.mean())} steps an episode" if len(lengths) else "no episode ended"
    found = {"random play": f"{len(rewards):,} steps, {length}"}
    if observations.size:
        scaled = (
            "normalised"
            if checks.state_shapes(setup.agent).deployed.obs_moments
            else "not normalised"
        )
        spreads = span(observations.std(axis=0, dtype=float))
        found["obs scale"] = f"{span(observations)}, standard deviations {spreads}; {scaled}"
    is_scaled = config.learner.get("normalize_value") or config.env.normalize_reward
    scaled = "normalised" if is_scaled else "not normalised"
    found["reward scale"] = f"{span(rewards)}, mean {number(float(rewards.mean()))}; {scaled}"
    if isinstance(setup.env, PythonEnv):
        found |= _describe_time(setup.env, config.env.num_envs, seconds)
    return found


def _describe_time(env: PythonEnv, count: int, seconds: Any) -> dict[str, str]:
    mean, median, slowest = (number(1000 * f(seconds)) for f in (np.mean, np.median, np.max))
    cost = f"{mean} ms on average, with a median of {median} and at most {slowest}"
    lockstep = expected_maximum(seconds, count) / seconds.mean()
    if env.why_workers and count > 1:
        cost += f"; waiting for the slowest of {count} envs would take {lockstep:.1f} times as long"
    advice = "base suits it, since a step costs less than a message to a worker"
    if env.sub_envs:
        advice = "base suits it, since the VectorEnv steps all its envs in one call"
    elif env.why_workers:
        advice = f"subprocess suits it, since {env.why_workers}; ray takes it to other machines"
    return {"step": cost, "manager": advice}


def expected_maximum(values: Any, draws: int) -> float:
    chances = np.diff(np.linspace(0, 1, len(values) + 1) ** draws)
    return float(np.sort(values) @ chances)
