"""`env=simulation`: a simulation that calls the agent, turned into an env that is called.

Its `run` is a coroutine with a stack of its own, so it may ask for an action from any depth.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from greenlet import GreenletExit, getcurrent, greenlet

from rlrun.core.errors import UsageError
from rlrun.envs.python.spaces import read_action_space
from rlrun.spaces.signature import JOINT_MASK_KEY, MASK_KEY

DURATION_KEY = "duration"

MOST_EMPTY_EPISODES = 1000
"""An episode with no decision is skipped, but not so many in a row."""


def is_simulation(cls: type) -> bool:
    return callable(getattr(cls, "run", None)) and not issubclass(cls, gym.Env)


class Question(NamedTuple):
    obs: Any
    mask: Any
    time: float | None
    is_last: bool = False
    joint_mask: Any = None


class SimulationAgent:
    """What a simulation's `run` gets, to ask for actions and to report what came of them."""

    def __init__(self) -> None:
        self._paid, self._numbers, self._is_over = 0.0, dict[str, float](), False
        self._coroutine: Any = None

    def act(
        self, obs: Any, mask: Any = None, time: float | None = None, joint_mask: Any = None
    ) -> Any:
        """The action for this observation.

        Args:
            obs: A value of the simulation's `observation_space`.
            mask: The legal choices. None: all.
            time: The simulation's clock. A step is discounted by γ to the power of the time until
                the next decision.
            joint_mask: For a MultiDiscrete action, the legal combinations, in the shape `nvec`.
        """
        return self._ask(Question(obs, mask, time, joint_mask=joint_mask))

    def reward(self, amount: float) -> None:
        """Add to the last action's reward. Before an episode's first action it counts for none."""
        self._paid += amount

    def info(self, **numbers: float) -> None:
        """Add to the last action's `info`, which is logged and which `limits` can name."""
        for key, number in numbers.items():
            self._numbers[key] = self._numbers.get(key, 0) + number

    def truncate(self, obs: Any, mask: Any = None, time: float | None = None) -> None:
        """End the episode as a time limit does, so that the value of `obs` still counts."""
        self._ask(Question(obs, mask, time, is_last=True))

    def _ask(self, question: Question) -> Any:
        if self._is_over:
            raise GreenletExit
        if id(getcurrent()) != id(self._coroutine):
            raise UsageError("A simulation must call agent.act from the thread that runs its run.")
        return self._coroutine.parent.switch(question)


class SimulationEnv(gym.Env[Any, Any]):
    """Its episode terminates when `run` returns."""

    def __init__(self, simulation: Any) -> None:
        self.simulation, self.agent = simulation, SimulationAgent()
        for name in ("observation_space", "action_space"):
            if getattr(simulation, name, None) is None:
                raise UsageError(f"The simulation declares no {name}.")
            setattr(self, name, getattr(simulation, name))
        # Any later decision may have a mask, so each one gets one.
        self.all_legal = np.ones(sum(read_action_space(self.action_space).sizes), bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        for _ in range(MOST_EMPTY_EPISODES):
            self._abandon()
            self.agent = SimulationAgent()
            self.agent._coroutine = greenlet(self.simulation.run)
            question = self._resume(self.agent, self.np_random)
            if question and not question.is_last:
                self.question = question
                return question.obs, self._mask_of(question)
        raise UsageError(
            f"The simulation's run has ended {MOST_EMPTY_EPISODES} times in a row without calling "
            "agent.act."
        )

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        agent, before = self.agent, self.question
        agent._paid, agent._numbers = 0.0, {}
        if (question := self._resume(action)) is None:
            return before.obs, agent._paid, True, False, agent._numbers
        self.question = question
        info = agent._numbers | self._mask_of(question) | {DURATION_KEY: _between(before, question)}
        return question.obs, agent._paid, False, question.is_last, info

    def close(self) -> None:
        self._abandon()
        if hasattr(self.simulation, "close"):
            self.simulation.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return name != "action_masks" and hasattr(self.simulation, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self.simulation, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """The simulation's attributes count as its own, for a curriculum."""
        if is_set := force or self.has_wrapper_attr(name):
            setattr(self.simulation, name, value)
        return is_set

    def _resume(self, *arguments: Any) -> Question | None:
        """Run up to the next decision. None at the episode's end."""
        coroutine = self.agent._coroutine
        coroutine.parent = getcurrent()
        found = coroutine.switch(*arguments)
        if coroutine.dead and hasattr(found, "gi_frame"):
            raise UsageError("A simulation's run must run the episode, and not be a generator.")
        return None if coroutine.dead else found

    def _abandon(self) -> None:
        """Unwind an unfinished `run`, so that its `finally` and `with` blocks end."""
        self.agent._is_over = True
        if coroutine := self.agent._coroutine:
            coroutine.parent = getcurrent()
            coroutine.throw()

    def _mask_of(self, question: Question) -> dict[str, Any]:
        if not len(self.all_legal):
            return {}
        joint = {} if question.joint_mask is None else {JOINT_MASK_KEY: question.joint_mask}
        return joint | {MASK_KEY: self.all_legal if question.mask is None else question.mask}


def _between(before: Question, after: Question) -> float:
    if before.time is None and after.time is None:
        return 1
    if before.time is None or after.time is None:
        raise UsageError("Give agent.act and agent.truncate a time at every call, or at none.")
    if not 0 <= after.time - before.time < math.inf:
        raise UsageError(f"The simulation's time went from {before.time} to {after.time}.")
    return after.time - before.time
