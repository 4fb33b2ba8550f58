"""A short test of an env before training: its spaces, and whether its outputs match them."""

import contextlib
import copy
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from msgspec.structs import replace

from rlrun.core.errors import RunError, UsageError, user_code
from rlrun.core.streams import Stream
from rlrun.envs.python import review
from rlrun.envs.python.adapter import EnvAdapter, find_mask, unpack
from rlrun.envs.python.factory import Env, EnvFactory, layers_of
from rlrun.envs.python.processes import Crash, Worker
from rlrun.envs.python.simulation import DURATION_KEY, SimulationEnv
from rlrun.envs.python.source import fits_any_thread, uses_jax
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.envs.python.sub_envs import FirstSubEnv
from rlrun.envs.python.turn_based import TurnBased, unfit_wrappers
from rlrun.envs.python.vector import Episode, Start, record_type
from rlrun.envs.python.workers import HANGS, START_UP_S, WorkerSettings, why_not_restart
from rlrun.envs.python.wrapped_masks import MaskWatch
from rlrun.spaces.entities import Picks, making_room, sizes_of, with_joint_masks, with_sets
from rlrun.spaces.kinds import Joint
from rlrun.spaces.leaves import ALIVE
from rlrun.spaces.sets import as_arrays
from rlrun.spaces.signature import JOINT_MASK_KEY, MASK_KEY, Spaces
from rlrun.spaces.team import OUTCOMES_KEY, Team
from rlrun.system.isolation import Isolation, keeping_signal_handlers

STEPS, STEPS_FOR_SIZES = 5, 50


class ProbeResult(NamedTuple):
    spaces: Spaces
    step_s: float
    fits_any_thread: bool
    notices: list[str]
    refusals: list[str]
    """Why a new run must not start. A stored one still opens."""
    computing_s: float = 0.0
    """Of `step_s`, the time on a core. For the rest, the step waits."""
    sub_envs: int | None = None
    """For a `VectorEnv`, the envs that it has been made with."""
    has_reset_steps: bool = False


def probe(
    factory: EnvFactory,
    use_masks: bool,
    check_bounds: bool,
    in_loop: bool = False,
    entities: Sequence[str] = (),
    picks: Picks = None,
) -> ProbeResult:
    """`in_loop` says that the user has asked for the env to be stepped on XLA's thread."""
    opened = functools.partial(_opened, factory, use_masks, entities, picks)
    timings, observations = list[tuple[float, float]](), list[Any]()

    def play(adapter: EnvAdapter) -> list[bytes]:
        return list(_play(adapter, use_masks, check_bounds, timings, observations))

    with opened() as adapter:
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
        refusals += unfit_wrappers(layers_of(adapter.env)) if spaces.players else []
        inner = adapter.env.unwrapped
        vector = inner.sub_envs if isinstance(inner, FirstSubEnv) else None
        form = (vector.count, vector.mode.name == "NEXT_STEP") if vector else (None, False)
        if in_loop and not isinstance(inner, SimulationEnv):  # A coroutine stays on its thread.
            any_thread = not uses_jax(adapter.env, factory, functools.partial(play, adapter))
        else:
            any_thread = not spaces.has_images and fits_any_thread(adapter.env, factory)
    del adapter, watch, inner, vector  # Only one of this env may be able to exist.
    if first != second and not refusals:
        with opened() as fresh:
            notices.append(review.CARRIES_STATE if play(fresh) == first else review.IGNORES_SEED)
    step_s, computing_s = min(timings)
    return ProbeResult(spaces, step_s, any_thread, notices, refusals, computing_s, *form)


@contextlib.contextmanager
def _opened(
    factory: EnvFactory, use_masks: bool, entities: Sequence[str], picks: Picks
) -> Iterator[EnvAdapter]:
    with Isolation(factory.modules), keeping_signal_handlers():
        env = factory.make()
        try:
            spaces = with_sets(_declared(env, use_masks), entities, picks)
            if sizes_of(spaces):
                spaces = making_room(spaces, functools.partial(_try_sizes, env))
            yield _adapter(env, spaces)
        finally:
            with contextlib.suppress(Exception):
                env.close()


def _adapter(env: Env, spaces: Spaces) -> EnvAdapter:
    return EnvAdapter(env, 0, spaces, np.zeros((), record_type(spaces)))


def _try_sizes(env: Env, spaces: Spaces) -> Spaces:
    adapter = _adapter(env, spaces)
    adapter.start(Start(Episode(0, Stream.ENV, 0, 0)))
    for _ in range(STEPS_FOR_SIZES):
        adapter.step(_first_legal_action(adapter))
    return spaces


def _first_legal_action(adapter: EnvAdapter) -> Any:
    spaces = adapter.spaces
    legal = adapter.legal() if spaces.discrete_dims else None
    return spaces.action.decode(spaces.first_legal_action(legal))


@dataclasses.dataclass
class _Trial:
    run: Callable[[], ProbeResult]

    def close(self) -> None:
        pass


def in_worker(
    trial: Callable[[], ProbeResult], factory: EnvFactory, settings: WorkerSettings
) -> ProbeResult:
    """Run a probe where an env that hangs or dies cannot stop this process."""
    worker = settings.launch(_Trial(trial), factory)
    try:
        crashes = 0
        while isinstance(reply := _reply(worker, settings.timeout + START_UP_S), Crash):
            if reason := why_not_restart(settings.restarts, crashes, crashes := crashes + 1):
                raise RunError(f"The env's worker {reply}. {reason}", reply.trace)
            worker.restart()
    finally:
        worker.stop([worker])
    if isinstance(reply, Exception):
        raise reply
    return reply


def _reply(worker: Worker, seconds: float) -> ProbeResult | Exception:
    worker.send("run")
    deadline = time.monotonic() + seconds
    while not worker.wait([worker], 0.5):
        if time.monotonic() > deadline:
            return Crash(HANGS, worker.stack())
    reply: ProbeResult | Exception = worker.receive()
    return reply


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
    arrays = as_arrays(spaces.obs, observation) if spaces.sets else observation
    for leaf in spaces.leaves:
        leaf.pick(arrays)
    if isinstance(game := env.unwrapped, TurnBased) and game.players:
        spaces = replace(spaces, players=game.players, perfect_information=game.perfect_information)
    elif OUTCOMES_KEY in info:
        spaces = Spaces(spaces.obs, spaces.action, agents=tuple(env.action_space))  # type: ignore[arg-type]
    if isinstance(env.unwrapped, SimulationEnv):
        spaces = Spaces(spaces.obs, spaces.action, duration=DURATION_KEY)
    can_mask = use_masks and spaces.discrete_dims > 0
    masked = can_mask and find_mask(env, spaces, observation, info) is not None
    owners = [(name,) for name in getattr(env.unwrapped, "with_joint_masks", ())]
    owners = [()] if JOINT_MASK_KEY in info else owners
    return with_joint_masks(spaces.with_action(spaces.action, masked), owners if use_masks else [])


def _play(
    adapter: EnvAdapter,
    use_masks: bool,
    check_bounds: bool,
    timings: list[tuple[float, float]],
    observations: list[Any],
) -> Iterator[bytes]:
    spaces = adapter.spaces
    adapter.start(Start(Episode(0, Stream.ENV, 0, 0)))
    for _ in range(STEPS):
        if check_bounds:
            _check_bounds(adapter.env.observation_space, adapter.observation, spaces)
        observations.append(copy.deepcopy(spaces.padded(adapter.observation)))
        yield adapter.record["obs"].tobytes() + adapter.record["reward"].tobytes()
        action, began = _first_legal_action(adapter), (time.perf_counter(), time.thread_time())
        adapter.step(action)
        timings.append((time.perf_counter() - began[0], time.thread_time() - began[1]))
        if use_masks and spaces.discrete_dims and not spaces.masked and MASK_KEY in adapter.info:
            raise UsageError("The env offers an action mask from step, but none from reset.")
        if use_masks and JOINT_MASK_KEY in adapter.info and not isinstance(spaces.action, Joint):
            raise UsageError("The env offers a joint action mask from step, but none from reset.")


def _check_bounds(space: Any, observation: Any, spaces: Spaces) -> None:
    for leaf in spaces.leaves:
        agent = Team.of(spaces).owner_of(leaf) if spaces.agents else None
        if leaf in spaces.row_masks or (agent is not None and not observation[ALIVE][agent]):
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
