"""A PettingZoo parallel env as one Gymnasium env, whose Dict spaces join those of its agents."""

import copy
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.errors import UsageError
from rlrun.core.info import AGENT_RETURN, numbers_in
from rlrun.envs.python import global_state
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.spaces.leaves import AGENTS, ALIVE, STATE
from rlrun.spaces.signature import JOINT_MASK_KEY, MASK_KEY, Spaces
from rlrun.spaces.team import OUTCOMES_KEY, blank_in, with_mask_apart

SCOUTING_STEPS = 1000
"""How long a new env is played at most, to meet the agents that join late."""


def is_pettingzoo_class(cls: Any) -> bool:
    package = sys.modules.get("pettingzoo")  # Not imported unless an env has done that.
    return bool(package) and issubclass(cls, (package.ParallelEnv, package.AECEnv))  # type: ignore[union-attr]


class PettingZooEnv(gym.Env[Any, Any]):
    def __init__(self, env: Any) -> None:
        self.env, self.render_mode = env, getattr(env, "render_mode", None)
        self.metadata = {"render_modes": [], **getattr(env, "metadata", {})}
        if not getattr(env, "possible_agents", None):
            raise UsageError("The env must list every agent that can appear in possible_agents.")
        self.names = list(env.possible_agents)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return name != "action_masks" and hasattr(self.env.unwrapped, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self.env.unwrapped, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """The attributes of the PettingZoo env count as its own, for a curriculum."""
        if is_set := force or self.has_wrapper_attr(name):
            setattr(self.env.unwrapped, name, value)
        return is_set


class ParallelAsGymnasium(PettingZooEnv):
    """Its reward is the mean over all possible agents, and its episode ends when none is left."""

    is_team = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        seen = [(name, env.observation_space(name)) for name in self.names]
        acted = [(name, env.action_space(name)) for name in self.names]
        self.members = {
            name: Spaces(read_obs_space(obs), read_action_space(action))
            for (name, obs), (_, action) in zip(seen, acted, strict=True)
        }
        self.blanks = {name: blank_in(member.obs) for name, member in self.members.items()}
        self.action_space = gym.spaces.Dict(acted)
        self.state_space: Any = None
        self.state = None
        # Only what it gives shows whether it has masks and a global state.
        self.is_masked, masks, states = True, [], []
        self.with_joint_masks: set[Any] = set()
        for info in self._infos_of_arrivals():
            masks += info[MASK_KEY].values()
            states.append(copy.deepcopy(global_state.state_of(env)))
        self.is_masked = any(mask is not None for mask in masks) or any(
            isinstance(space, gym.spaces.Dict) and MASK_KEY in space.spaces for _, space in seen
        )
        declared = getattr(env, "state_space", None)
        self.infers_state = declared is None
        parts = [(AGENTS, gym.spaces.Dict(seen)), (ALIVE, gym.spaces.MultiBinary(len(seen)))]
        if states[0] is not None and (self.infers_state or isinstance(declared, gym.Space)):
            self.state_space = global_state.space_of(states) if self.infers_state else declared
            parts.append((STATE, self.state_space))
        self.observation_space = gym.spaces.Dict(parts)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        observations, infos = self._dicts(result, "reset", "observations, infos")
        self.acting = list(self.env.agents)
        self.in_episode = set(self.acting)
        """Those that act, and those that have left `agents` with neither flag and may return."""
        observation, info = self._joined(observations, infos, self.acting)
        return observation, info | {OUTCOMES_KEY: None}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        acted = self.acting
        result = self.env.step({name: action[name] for name in acted})
        observations, rewards, terminations, truncations, infos = self._dicts(
            result, "step", "observations, rewards, terminations, truncations, infos"
        )
        flagged = {name for name in self.names if terminations.get(name) or truncations.get(name)}
        self.acting = [name for name in self.env.agents if name not in flagged]
        truncated = {name for name in self.in_episode & flagged if not terminations.get(name)}
        going_on = (self.in_episode - flagged) | truncated
        self.in_episode = (self.in_episode - flagged) | set(self.acting)
        cut = [name for name in acted if name in truncated]
        outcomes = np.array(
            [
                (np.asarray(rewards.get(n, 0)).item(), n not in going_on, n in truncated)
                for n in self.names
            ],
            np.float32,
        ).T
        # At a time limit, those that it has cut are the ones to bootstrap from.
        observation, info = self._joined(observations, infos, self.acting or cut)
        info |= {
            f"{AGENT_RETURN}{name}": x for name, x in zip(self.names, outcomes[0], strict=True)
        }
        info[OUTCOMES_KEY], ended = outcomes, not self.acting
        return observation, float(outcomes[0].mean()), ended and not cut, ended and bool(cut), info

    def _infos_of_arrivals(self) -> Iterator[dict[str, Any]]:
        """The info of a reset, and of each step of random play at which a new agent appears."""
        unseen, random = set(self.names), copy.deepcopy(self.action_space)
        random.seed(0)
        info = self.reset(seed=0)[1]
        for number in range(1, SCOUTING_STEPS):
            if unseen & set(self.acting) or number == 1:
                yield info
            unseen -= set(self.acting)
            # With a mask it is known to have them, and an unmasked action might be illegal.
            if not unseen or any(mask is not None for mask in info[MASK_KEY].values()):
                return
            info = self.step(random.sample())[4] if self.acting else self.reset(seed=number)[1]

    def _dicts(self, result: Any, method: str, names: str) -> Any:
        is_tuple = isinstance(result, tuple) and len(result) == len(names.split())
        if not (is_tuple and all(isinstance(each, Mapping) for each in result)):
            raise UsageError(f"The env's {method} must return ({names}), each a dict by agent.")
        return result

    def _joined(self, observations: Any, infos: Any, alive: list[Any]) -> tuple[Any, Any]:
        for name in alive:
            if name not in self.members or name not in observations:
                raise UsageError(
                    f"The agent {name!r} needs an observation, and a place in possible_agents."
                )
        seen, masks, numbers = dict(self.blanks), dict.fromkeys(self.names), defaultdict(list)
        for name, member in self.members.items():
            if (given := observations.get(name)) is not None:
                seen[name], masks[name] = with_mask_apart(member, given)
            info = infos.get(name) or {}
            masks[name] = info.get(MASK_KEY) if masks[name] is None else masks[name]
            if (joint := info.get(JOINT_MASK_KEY)) is not None:
                self.with_joint_masks.add(name)
                masks[name] = np.asarray(joint)
            for key, number in numbers_in(info):
                numbers[key].append(number)
        observation = {AGENTS: seen, ALIVE: np.array([n in alive for n in self.names], np.int8)}
        if self.state_space is not None:
            if alive:  # With no agent left nothing bootstraps from it, and the env may have none.
                self.state = self.env.state()
            if self.infers_state:
                self.state = global_state.fitted(self.state_space, self.state)
            observation[STATE] = self.state
        info = {key: sum(values) / len(values) for key, values in numbers.items()}
        if not self.is_masked and any(mask is not None for mask in masks.values()):
            raise UsageError(
                "The env offers an action mask from step, but none from reset. Give any agent one "
                "in the infos of reset, even if it allows every action."
            )
        return observation, info | {MASK_KEY: masks} if self.is_masked else info
