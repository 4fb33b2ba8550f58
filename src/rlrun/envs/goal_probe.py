"""Setting up a goal env for hindsight replay: a little random play shows how to call its methods.

A step's `info` is not stored, so the methods get the same one at every step. What `info` adds to a
reward, such as a cost of fuel, then cancels between the old goal and the new one.
"""

import contextlib
import copy
import dataclasses
import logging
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from rlrun.core import trees
from rlrun.core.errors import UsageError, user_code
from rlrun.core.streams import Stream
from rlrun.envs.goals import (
    REWARD,
    TERMINATED,
    GoalEnv,
    GoalsInRows,
    Info,
    JaxGoalEnv,
    PythonGoalEnv,
)
from rlrun.envs.jax.as_gymnasium import AsGymnasium
from rlrun.envs.python.adapter import EnvAdapter
from rlrun.envs.python.factory import Env, EnvFactory
from rlrun.envs.python.vector import Episode, Start, record_type
from rlrun.protocols import JaxEnv
from rlrun.spaces.signature import Spaces
from rlrun.system.isolation import Isolation, keeping_signal_handlers

log = logging.getLogger(__name__)

Goals = TypeVar("Goals", JaxGoalEnv, PythonGoalEnv)

STEPS = 50

WORTH_IN_INFO = (
    "The env's compute_reward reads in info what a goal is worth, but buffer=her stores no info. "
    "Compute that from achieved_goal and desired_goal. A cost in info may be added to it."
)
OTHER_REWARDS = (
    "The env's step gives other rewards than its compute_reward. buffer=her keeps the difference "
    "under every goal, which is right for a cost of acting. Any part that depends on the goal "
    "belongs in compute_reward."
)


class Played(NamedTuple):
    """One step, with its goals in the env's form."""

    achieved: Any
    desired: Any
    reward: float
    ended: bool
    info: Info


def jax_goal_env(env: JaxEnv, spaces: Spaces) -> GoalEnv:
    if not hasattr(env, "compute_reward"):
        raise _no_compute_reward()
    goals = (
        GoalsInRows(env, spaces, env.goal_rows)
        if hasattr(env, "goal_rows")
        else JaxGoalEnv(env, spaces)
    )
    goals.check()
    names = [REWARD, TERMINATED] if goals.computes_termination else [REWARD]
    with user_code("The env"):
        if not _reads_info(goals, names):  # Playing has to compile the env.
            return goals
        return _with_info(goals, names, _play(AsGymnasium(env), goals))


def python_goal_env(factory: EnvFactory, spaces: Spaces) -> GoalEnv:
    with (
        Isolation(factory.modules),
        keeping_signal_handlers(),
        contextlib.closing(factory.make()) as env,
    ):
        goals = PythonGoalEnv(env, spaces)
        goals.check()
        steps = _play(env, goals)
    names = [name for name in (REWARD, TERMINATED) if _implements(goals, name, steps[0])]
    if REWARD not in names:
        raise _no_compute_reward()
    with user_code("The env, in compute_reward or compute_terminated,"):
        goals = _with_info(goals, names, steps)
        for name in names:
            goals.takes_batches[name] = _takes_batches(goals, name, steps)
    return goals


def _play(env: Env, goals: GoalEnv) -> list[Played]:
    spaces, generator, steps = goals.spaces, np.random.default_rng(0), []
    adapter = EnvAdapter(env, 0, spaces, record := np.zeros((), record_type(spaces)))
    for number in range(STEPS):
        if adapter.current is None:
            adapter.start(Start(Episode(0, Stream.ENV, 0, number), autoreset=False))
        legal = record["obs"]["mask"] if spaces.masked else spaces.choices
        action = generator.uniform(-1, 1, spaces.action_dims).astype(spaces.blank_action().dtype)
        action[: spaces.discrete_dims] = [generator.choice(np.flatnonzero(row)) for row in legal]
        adapter.step(spaces.action.decode(action))
        value = spaces.build(lambda leaf: record["next_obs"][f"value{leaf.name}"][None].copy())
        pair = goals.achieved(value), goals.desired(value)
        achieved, desired = (goals.as_env_gave(each, np)[0] for each in pair)
        info = {key: copy.copy(entry) for key, entry in adapter.info.items()}
        ended = adapter.current is None
        steps.append(Played(achieved, desired, float(record["reward"]), ended, info))
    return steps


def _with_info(goals: Goals, names: list[str], steps: list[Played]) -> Goals:
    """`goals` with an empty `info` if that explains the rewards, and else with a usual step's."""
    reward = goals.method(REWARD)

    def pays_as_step(infos: list[Info]) -> bool:
        paid = [reward(s.achieved, s.desired, info) for s, info in zip(steps, infos, strict=True)]
        return np.allclose(np.ravel(paid), [step.reward for step in steps], atol=1e-5)

    def worth(step: Played, info: Info) -> Any:
        reached = reward(step.achieved, step.achieved, info)
        return np.ravel(reached - reward(step.achieved, step.desired, info))

    with contextlib.suppress(KeyError):
        for name in names:
            goals.method(name)(steps[0].achieved, steps[0].achieved, {})
        if pays_as_step([{}] * len(steps)):
            return goals
    if not pays_as_step([step.info for step in steps]):
        log.warning(OTHER_REWARDS)
    usual = [step for step in steps if not step.ended] or steps
    info = usual[0].info
    own, fixed = zip(*((worth(step, step.info), worth(step, info)) for step in usual), strict=True)
    is_in_info = not np.allclose(own, fixed, atol=1e-4) or (info and not np.any(own))
    return dataclasses.replace(goals, info=info, refusal=WORTH_IN_INFO if is_in_info else None)


def _reads_info(goals: JaxGoalEnv, names: list[str]) -> bool:
    read = []

    class Watched(Info):
        def get(self, key: str, default: Any = None) -> Any:
            read.append(key)
            return default

    def call(value: Any) -> None:
        goal = goals.as_env_gave(goals.achieved(trees.repeat(value, 1)), jax.numpy)[0]
        for name in names:
            goals.method(name)(goal, goal, Watched())

    try:
        jax.eval_shape(call, goals.spaces.blank_obs().value)
    except KeyError:
        return True
    return bool(read)


def _implements(goals: PythonGoalEnv, name: str, step: Played) -> bool:
    if not goals.env.has_wrapper_attr(name):
        return False
    with user_code(f"The env, in {name},"):
        try:
            goals.method(name)(step.achieved, step.desired, step.info)
        except NotImplementedError:
            return False
        except KeyError as error:
            raise UsageError(
                f"The env's {name} reads info[{error}], which its step does not always give."
            ) from None
    return True


def _takes_batches(goals: PythonGoalEnv, name: str, steps: list[Played]) -> bool:
    # Half of the pairs reach their goal, which shows a method that mixes the rows of a batch.
    achieved, desired = [step.achieved for step in steps], [step.desired for step in steps]
    pairs = np.array(achieved + achieved), np.array(desired + achieved)
    one_by_one = goals.call(name, *pairs, at_once=False)
    try:
        at_once = goals.call(name, *pairs, at_once=True)
        return at_once.shape == one_by_one.shape and np.allclose(at_once, one_by_one)
    except Exception:  # It was not written for batches.
        return False


def _no_compute_reward() -> UsageError:
    return UsageError(
        "buffer=her needs an env with compute_reward(achieved_goal, desired_goal, info)."
    )
