"""A short trial of an env before training: what it declares, and whether it keeps to that."""

import contextlib
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlrun.core.child import Child
from rlrun.core.errors import RunError, UsageError, user_code
from rlrun.core.signature import MASK_KEY, Spaces
from rlrun.core.streams import Stream
from rlrun.envs.hosted.pool import Episode, Start, record_type
from rlrun.envs.hosted.recipe import Env, Recipe
from rlrun.envs.hosted.slot import Slot, find_mask, unpack
from rlrun.envs.hosted.spaces import read_action_space, read_obs_space
from rlrun.envs.hosted.workers import START_UP_S, WORKER_ENVIRON, receive

STEPS = 5


class Findings(NamedTuple):
    spaces: Spaces
    step_s: float
    repeats: bool
    """Whether the same seed and actions gave the same observations and rewards."""


def probe(recipe: Recipe, use_masks: bool, check_bounds: bool) -> Findings:
    env = recipe.make()
    try:
        spaces = _declared(env, use_masks)
        slot = Slot(env, 0, spaces, np.zeros((), record_type(spaces)))
        timings: list[float] = []
        first, second = (list(_play(slot, use_masks, check_bounds, timings)) for _ in range(2))
        return Findings(spaces, min(timings), repeats=first == second)
    finally:
        with contextlib.suppress(Exception):
            env.close()


def in_worker(trial: Callable[[], Findings], timeout: float) -> Findings:
    """Run a probe where an env that hangs or dies cannot take this process along."""
    child = Child(_serve, trial, environ=WORKER_ENVIRON)
    try:
        findings: Findings = receive(
            child, "The env's worker", time.monotonic() + timeout + START_UP_S
        )
        return findings
    finally:
        child.stop()


def _serve(connection: Connection, trial: Callable[[], Findings]) -> None:
    try:
        connection.send(trial())
    except (UsageError, RunError) as error:
        connection.send(error)


def _declared(env: Env, use_masks: bool) -> Spaces:
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise UsageError(f"The env declares no {name}.")
    stacks = isinstance(env, gym.wrappers.FrameStackObservation) and env.padding_type == "reset"
    obs_space = read_obs_space(env.observation_space, env.stack_size if stacks else 1)  # type: ignore[attr-defined]
    spaces = Spaces(obs_space, read_action_space(env.action_space))
    with user_code("The env, in reset,"):
        result = env.reset(seed=0)
    observation, info = unpack(result, "reset", ("observation", "info"))
    for leaf in spaces.leaves:
        leaf.pick(observation)
    masked = use_masks and spaces.discrete and find_mask(env, spaces, observation, info) is not None
    return Spaces(spaces.obs, spaces.action, masked)


def _play(slot: Slot, use_masks: bool, check_bounds: bool, timings: list[float]) -> Iterator[bytes]:
    spaces = slot.spaces
    slot.start(Start(Episode(0, Stream.ENV, 0, 0)))
    for _ in range(STEPS):
        if check_bounds:
            _check_bounds(slot.env.observation_space, slot.observation, spaces)
        yield slot.record["obs"].tobytes() + slot.record["reward"].tobytes()
        action = (
            slot.record["obs"]["mask"].argmax(axis=-1) if spaces.masked else spaces.blank_action()
        )
        action, began = spaces.action.decode(action), time.perf_counter()
        slot.step(action)
        timings.append(time.perf_counter() - began)
        if use_masks and spaces.discrete and not spaces.masked and MASK_KEY in slot.info:
            raise UsageError("The env offers an action mask from step, but none from reset.")


def _check_bounds(space: Any, observation: Any, spaces: Spaces) -> None:
    for leaf in spaces.leaves:
        box, value = leaf.pick(space), np.asarray(leaf.pick(observation), float)
        if isinstance(box, gym.spaces.Box | gym.spaces.MultiBinary):
            low, high = (
                np.asarray(getattr(box, n, b), float) for n, b in (("low", 0), ("high", 1))
            )
            slack = 1e-5 * (1 + np.abs(value))  # For values computed in another precision.
            if (outside := (value + slack < low) | (value - slack > high)).any():
                found = np.broadcast_to(value, outside.shape)[outside][0]
                raise UsageError(
                    f"The observation{leaf.name} holds {found:g}, "
                    f"which lies outside its declared {box}. To train anyway, "
                    "set env.check_bounds=false."
                )
