"""Gymnasium's wrappers for a team: each agent gets its own, as if it were alone in the env."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.errors import UsageError
from rlrun.core.info import AGENT_RETURN
from rlrun.envs.python.watching import show_each_step
from rlrun.spaces.signature import AGENTS, ALIVE
from rlrun.spaces.team import OUTCOMES_KEY

Env = gym.Env[Any, Any]

OF_THE_WHOLE_ENV = (gym.wrappers.TimeLimit, gym.wrappers.RecordVideo, show_each_step)
MOST_AGENTS = 64
"""Their wrappers call one another, and Python limits how deep calls go."""


class _Seat(Env):
    """What one agent's wrappers take for their env. The team sets what it answers."""

    observation: Any
    answer: Callable[[Any], Any] | None = None

    def __init__(self, team: Any, name: Any) -> None:
        self.observation_space = team.observation_space[AGENTS][name]
        self.action_space, self.spec = team.action_space[name], team.spec

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self.observation, {}

    def step(self, action: Any) -> Any:
        answer, self.answer = self.answer, None
        if answer is None:
            raise UsageError(
                "The agents of a team step together, so a wrapper cannot take more steps for one "
                "of them. Use a wrapper of the whole env, such as one of PettingZoo's."
            )
        return answer(action)


class EachAgent(gym.Wrapper[Any, Any, Any, Any]):
    """An agent's wrappers start anew when it joins or comes back, and end the episode for all."""

    def __init__(self, env: Any, wrappers: Sequence[Callable[[Env], Env]]) -> None:
        super().__init__(env)
        self.names = list(env.action_space)
        if len(self.names) > MOST_AGENTS:
            raise UsageError(f"Gymnasium's wrappers serve teams of up to {MOST_AGENTS} agents.")
        self.seats = [_Seat(env, name) for name in self.names]
        self.agents = [within(seat, wrappers) for seat in self.seats]
        named = list(zip(self.names, self.agents, strict=True))
        seen = gym.spaces.Dict([(name, agent.observation_space) for name, agent in named])
        self.observation_space = gym.spaces.Dict(
            list({**env.observation_space, AGENTS: seen}.items())
        )
        self.action_space = gym.spaces.Dict([(name, agent.action_space) for name, agent in named])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.alive = np.array(observation[ALIVE], bool)
        seen = {
            name: self._start(n, observation, None if seed is None else seed + n)
            for n, name in enumerate(self.names)
        }
        return observation | {AGENTS: seen}, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        passed, results, inner = dict[Any, Any](), dict[Any, Any](), list[Any]()

        def step_from(agent: int) -> None:
            """A wrapper waits for its env's answer, so the later agents act within that call."""
            if agent == len(self.names):
                inner.extend(self.env.step(passed))
                return
            name = self.names[agent]

            def answer(own: Any) -> Any:
                passed[name] = own
                step_from(agent + 1)
                observation, _, terminated, truncated, info = inner
                reward = float(info[OUTCOMES_KEY][0][agent])
                return observation[AGENTS][name], reward, terminated, truncated, {}

            self.seats[agent].answer = answer
            results[name] = self.agents[agent].step(action[name])

        step_from(0)
        observation, *_, info = inner
        own, rewards, terminated, truncated, _ = zip(*map(results.get, self.names), strict=True)
        seen = dict(zip(self.names, own, strict=True))
        before, self.alive = self.alive, np.array(observation[ALIVE], bool)
        for agent in np.flatnonzero(self.alive & ~before).tolist():
            seen[self.names[agent]] = self._start(agent, observation, None)
        info |= {f"{AGENT_RETURN}{name}": x for name, x in zip(self.names, rewards, strict=True)}
        info[OUTCOMES_KEY] = np.array([rewards, *info[OUTCOMES_KEY][1:]], np.float32)
        ends = any(terminated), any(truncated)
        return observation | {AGENTS: seen}, float(np.mean(rewards)), *ends, info

    def _start(self, agent: int, observation: Any, seed: int | None) -> Any:
        self.seats[agent].observation = observation[AGENTS][self.names[agent]]
        return self.agents[agent].reset(seed=seed)[0]


def wrapped(env: Env, wrappers: Sequence[functools.partial[Env]]) -> Env:
    """A team's joint env within its wrappers, from the innermost."""

    def is_for_all(wrapper: functools.partial[Env]) -> bool:
        return wrapper.func in OF_THE_WHOLE_ENV

    for for_all, some in itertools.groupby(wrappers, is_for_all):
        env = (within if for_all else EachAgent)(env, list(some))
    return env


def within(env: Env, wrappers: Sequence[Callable[[Env], Env]]) -> Env:
    return functools.reduce(lambda inner, wrap: wrap(inner), wrappers, env)
