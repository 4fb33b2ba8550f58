"""A short test of an env before training: its spaces, and whether its outputs match them."""

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlrun.core.errors import RunError, UsageError, user_code
from rlrun.core.streams import Stream
from rlrun.envs.python import review
from rlrun.envs.python.adapter import EnvAdapter, find_mask, unpack
from rlrun.envs.python.factory import Env, EnvFactory
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.envs.python.threads import fits_any_thread, uses_jax
from rlrun.envs.python.vector import Episode, Start, record_type
from rlrun.envs.python.workers import START_UP_S, WORKER_ENVIRON, receive
from rlrun.envs.python.wrapped_masks import MaskWatch
from rlrun.spaces.signature import ALIVE, MASK_KEY, Spaces
from rlrun.spaces.team import OUTCOMES_KEY, Team
from rlrun.system.child import Child
from rlrun.system.isolation import Isolation, keeping_signal_handlers

STEPS = 5


class ProbeResult(NamedTuple):
    spaces: Spaces
    step_s: float
    fits_any_thread: bool
    notices: list[str]
    refusals: list[str]
    """Why a new run must not start. A stored one still opens."""


def probe(
    factory: EnvFactory, use_masks: bool, check_bounds: bool, in_loop: bool = False
) -> ProbeResult:
    """`in_loop` says that the user has asked for the env to be stepped on XLA's thread."""
    timings, observations = list[float](), list[Any]()

    def play(adapter: EnvAdapter) -> list[bytes]:
        return list(_play(adapter, use_masks, check_bounds, timings, observations))

    with _opened(factory, use_masks) as adapter:
        spaces, watch = adapter.spaces, MaskWatch(adapter.env, adapter.spaces)
        wants_masks = use_masks and spaces.discrete_dims > 0
        try:
            with watch.watching():
                first = play(adapter)
            second = play(adapter)
        except (UsageError, RunError) as error:
            if wants_masks and (causes := watch.refusals()):
                raise UsageError(causes[0]) from error
            raise
        notices = list(review.lost_precision(spaces, observations))
        notices += review.ignored_masks(spaces, adapter.info) if use_masks else []
        refusals = list(review.running_statistics(adapter.env))
        refusals += watch.refusals() if wants_masks else []
        if in_loop:
            any_thread = not uses_jax(adapter.env, factory, functools.partial(play, adapter))
        else:
            any_thread = not spaces.has_images and fits_any_thread(adapter.env, factory)
    del adapter, watch  # Only one of this env may be able to exist.
    if first != second and not refusals:
        with _opened(factory, use_masks) as fresh:
            notices.append(review.CARRIES_STATE if play(fresh) == first else review.IGNORES_SEED)
    return ProbeResult(spaces, min(timings), any_thread, notices, refusals)


@contextlib.contextmanager
def _opened(factory: EnvFactory, use_masks: bool) -> Iterator[EnvAdapter]:
    with Isolation(factory.modules), keeping_signal_handlers():
        env = factory.make()
        try:
            spaces = _declared(env, use_masks)
            yield EnvAdapter(env, 0, spaces, np.zeros((), record_type(spaces)))
        finally:
            with contextlib.suppress(Exception):
                env.close()


def in_worker(trial: Callable[[], ProbeResult], timeout: float) -> ProbeResult:
    """Run a probe where an env that hangs or dies cannot stop this process."""
    child = Child(_serve, trial, environ=WORKER_ENVIRON)
    try:
        result: ProbeResult = receive(
            child, "The env's worker", time.monotonic() + timeout + START_UP_S
        )
        return result
    finally:
        child.stop()


def _serve(connection: Connection, trial: Callable[[], ProbeResult]) -> None:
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
    if OUTCOMES_KEY in info:
        spaces = Spaces(spaces.obs, spaces.action, agents=tuple(env.action_space))  # type: ignore[arg-type]
    can_mask = use_masks and spaces.discrete_dims > 0
    masked = can_mask and find_mask(env, spaces, observation, info) is not None
    return spaces.with_action(spaces.action, masked)


def _play(
    adapter: EnvAdapter,
    use_masks: bool,
    check_bounds: bool,
    timings: list[float],
    observations: list[Any],
) -> Iterator[bytes]:
    spaces = adapter.spaces
    adapter.start(Start(Episode(0, Stream.ENV, 0, 0)))
    for _ in range(STEPS):
        if check_bounds:
            _check_bounds(adapter.env.observation_space, adapter.observation, spaces)
        observations.append(copy.deepcopy(adapter.observation))
        yield adapter.record["obs"].tobytes() + adapter.record["reward"].tobytes()
        action = spaces.first_legal_action(adapter.record["obs"]["mask"] if spaces.masked else None)
        action, start_time = spaces.action.decode(action), time.perf_counter()
        adapter.step(action)
        timings.append(time.perf_counter() - start_time)
        if use_masks and spaces.discrete_dims and not spaces.masked and MASK_KEY in adapter.info:
            raise UsageError("The env offers an action mask from step, but none from reset.")


def _check_bounds(space: Any, observation: Any, spaces: Spaces) -> None:
    for leaf in spaces.leaves:
        agent = Team.of(spaces).owner_of(leaf) if spaces.agents else None
        if agent is not None and not observation[ALIVE][agent]:
            continue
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
