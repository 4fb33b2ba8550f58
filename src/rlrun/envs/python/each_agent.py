"""Gymnasium's wrappers for a team: each agent gets its own, as if it were alone in the env."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.errors import UsageError
from rlrun.core.info import AGENT_RETURN, numbers_in
from rlrun.envs.python.spaces import read_action_space
from rlrun.envs.python.watching import show_each_step
from rlrun.spaces.leaves import AGENTS, ALIVE
from rlrun.spaces.signature import MASK_KEY
from rlrun.spaces.team import OUTCOMES_KEY, blank_in

Env = gym.Env[Any, Any]

OF_THE_WHOLE_ENV = (gym.wrappers.TimeLimit, gym.wrappers.RecordVideo, show_each_step)
MOST_AGENTS = 64
"""Their wrappers call one another, and Python limits how deep calls go."""


class _Seat(Env):
    """What one agent's wrappers take for their env. The team sets what it answers."""

    start: Any
    answer: Callable[[Any], Any] | None = None

    def __init__(self, team: Any, name: Any) -> None:
        self.observation_space = team.observation_space[AGENTS][name]
        self.action_space, self.spec = team.action_space[name], team.spec

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.start

    def step(self, action: Any) -> Any:
        answer, self.answer = self.answer, None
        if answer is None:
            raise UsageError(
                "The agents of a team step together, so a wrapper cannot take more steps for one "
                "of them. Use a wrapper of the whole env, such as one of PettingZoo's."
            )
        return answer(action)


class EachAgent(gym.Wrapper[Any, Any, Any, Any]):
    """An agent's wrappers see the steps at which it acts or is paid, and start anew when it joins.

    One that ends the episode ends it for all.
    """

    def __init__(self, env: Any, wrappers: Sequence[Callable[[Env], Env]]) -> None:
        super().__init__(env)
        self.names = list(env.action_space)
        if len(self.names) > MOST_AGENTS:
            raise UsageError(f"Gymnasium's wrappers serve teams of up to {MOST_AGENTS} agents.")
        self.seats = {name: _Seat(env, name) for name in self.names}
        self.agents = {name: within(seat, wrappers) for name, seat in self.seats.items()}
        seen = gym.spaces.Dict([(n, agent.observation_space) for n, agent in self.agents.items()])
        self.observation_space = gym.spaces.Dict([*{**env.observation_space, AGENTS: seen}.items()])
        self.action_space = gym.spaces.Dict([(n, a.action_space) for n, a in self.agents.items()])
        self.idle_actions = blank_in(read_action_space(env.action_space))
        self.latest: dict[Any, tuple[Any, dict[str, Any]]] = {}
        """Each agent's observation and info, as its wrappers last gave them."""
        self.acting: list[Any] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        for number, name in enumerate(self.names):
            self._start(name, observation, info, None if seed is None else seed + number)
        return self._joined(observation, info, self.names)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        passed, inner, results = dict(self.idle_actions), list[Any](), dict[Any, Any]()

        def step_agents(names: list[Any]) -> None:
            """A wrapper waits for its env's answer, so the later agents act within that call."""
            if not names:
                inner[:] = inner or self.env.step(passed)
                return

            def answer(own: Any) -> Any:
                passed[names[0]] = own
                step_agents(names[1:])
                observation, _, terminated, truncated, info = inner
                seen, own_info = _part_of(names[0], observation, info)
                reward = float(info[OUTCOMES_KEY][0][self.names.index(names[0])])
                return seen, reward, terminated, truncated, own_info

            self.seats[names[0]].answer = answer
            results[names[0]] = self.agents[names[0]].step(action[names[0]])

        step_agents(self.acting)
        observation, _, terminated, truncated, info = inner
        outcomes = np.array(info[OUTCOMES_KEY], np.float32)
        paid = itertools.compress(self.names, outcomes[0])
        step_agents([name for name in paid if name not in self.acting])
        for name, (seen, reward, *ends, own_info) in results.items():
            self.latest[name], outcomes[0, self.names.index(name)] = (seen, own_info), reward
            terminated, truncated = terminated or ends[0], truncated or ends[1]
        for name in itertools.compress(self.names, observation[ALIVE]):
            if name not in self.acting:
                self._start(name, observation, info, None)
        observation, info = self._joined(observation, info, list(results))
        info |= {f"{AGENT_RETURN}{n}": x for n, x in zip(self.names, outcomes[0], strict=True)}
        info[OUTCOMES_KEY] = outcomes
        return observation, float(outcomes[0].mean()), terminated, truncated, info

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """For a curriculum, the attributes of the agents' wrappers count as its own."""
        found = [each.set_wrapper_attr(name, value, force=False) for each in self.agents.values()]
        return any(found) or super().set_wrapper_attr(name, value, force=force)

    def _start(self, name: Any, observation: Any, info: dict[str, Any], seed: int | None) -> None:
        self.seats[name].start = _part_of(name, observation, info)
        self.latest[name] = self.agents[name].reset(seed=seed)

    def _joined(self, observation: Any, info: dict[str, Any], stepped: list[Any]) -> Any:
        """With the agents' own observations and masks, and the means of their infos' numbers."""
        self.acting = list(itertools.compress(self.names, observation[ALIVE]))
        numbers = defaultdict(list)
        for key, number in (item for n in stepped for item in numbers_in(self.latest[n][1])):
            numbers[key].append(number)
        info = info | {key: sum(values) / len(values) for key, values in numbers.items()}
        masks = {name: self._mask_of(name) for name in self.names}
        if any(mask is not None for mask in masks.values()):
            info[MASK_KEY] = masks
        return observation | {AGENTS: {name: self.latest[name][0] for name in self.names}}, info

    def _mask_of(self, name: Any) -> Any:
        agent = self.agents[name]
        for place in reversed(self.latest[name]):
            if isinstance(place, Mapping) and MASK_KEY in place:
                return place[MASK_KEY]
        has_method = agent.has_wrapper_attr("action_masks")
        return agent.get_wrapper_attr("action_masks")() if has_method else None


def _part_of(name: Any, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """One agent's observation, and the team's info with that agent's own mask."""
    own = {key: value for key, value in info.items() if key not in (MASK_KEY, OUTCOMES_KEY)}
    if (mask := info.get(MASK_KEY, {}).get(name)) is not None:
        own[MASK_KEY] = mask
    return observation[AGENTS][name], own


def wrapped(env: Env, wrappers: Sequence[functools.partial[Env]]) -> Env:
    """A team's joint env within its wrappers, from the innermost."""

    def is_for_all(wrapper: functools.partial[Env]) -> bool:
        return wrapper.func in OF_THE_WHOLE_ENV

    for for_all, some in itertools.groupby(wrappers, is_for_all):
        env = (within if for_all else EachAgent)(env, list(some))
    return env


def within(env: Env, wrappers: Sequence[Callable[[Env], Env]]) -> Env:
    return functools.reduce(lambda inner, wrap: wrap(inner), wrappers, env)
