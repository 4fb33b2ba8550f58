"""Turn-based games as Gymnasium envs, which show each observation to the player to move."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.errors import UsageError
from rlrun.core.info import PLAYER_RETURN, numbers_in
from rlrun.envs.python.pettingzoo import PettingZooEnv
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.spaces.signature import JOINT_MASK_KEY, MASK_KEY, Spaces
from rlrun.spaces.team import OUTCOMES_KEY, with_mask_apart

BOARD_GAMES = ("chess", "connect_four", "go_v", "tictactoe")
"""PettingZoo's games of perfect information. An env may say so in `metadata` too."""

Stepped = tuple[Any, float, bool, bool, dict[str, Any]]


class TurnBased(gym.Env[Any, Any]):
    """Its reward is the mean over the players. Each one's own is in the info."""

    players: int
    perfect_information: bool
    to_play: int


def outcomes_info(rewards: Any, terminated: Any = False, truncated: Any = False) -> dict[str, Any]:
    """Each is `[player]`, or one flag for all."""
    outcomes = np.zeros((3, len(rewards)), np.float32)
    outcomes[0], outcomes[1], outcomes[2] = rewards, terminated, truncated
    return {OUTCOMES_KEY: outcomes} | {f"{PLAYER_RETURN}{n}": x for n, x in enumerate(outcomes[0])}


def unfit_wrappers(layers: Sequence[Any]) -> Iterator[str]:
    """Any other would mix the players' observations, or change only the mean of their rewards."""
    fit = (gym.ObservationWrapper, gym.ActionWrapper, gym.wrappers.TimeLimit)
    for layer in layers[:-1]:
        is_late = isinstance(layer, gym.wrappers.DelayObservation)
        if is_late or not isinstance(layer, (*fit, gym.wrappers.OrderEnforcing)):
            yield (
                f"The wrapper {type(layer).__name__} would take the moves of all the players for "
                "those of one. Use one of PettingZoo's, or an ObservationWrapper."
            )


class AECAsGymnasium(PettingZooEnv, TurnBased):
    """A player is paid what `last()` gives, when its next turn comes or when it leaves."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.players, name = len(self.names), str(self.metadata.get("name"))
        self.perfect_information = self.metadata.get(
            "perfect_information", name.startswith(BOARD_GAMES)
        )
        declared = [(env.observation_space(name), env.action_space(name)) for name in self.names]
        self.observation_space, self.action_space = declared[0]
        if any(each != declared[0] for each in declared):
            raise UsageError(
                "In self-play one network plays every seat, so all the players need the same "
                "spaces. Pad them to the largest, mask the actions, and show whose turn it is."
            )
        self.own = Spaces(read_obs_space(declared[0][0]), read_action_space(declared[0][1]))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        observation, *_, info = self.env.last()
        self.shown = self._show(observation, info)
        return self.shown

    def step(self, action: Any) -> Stepped:
        self.env.step(action)
        outcomes, last = np.zeros((3, self.players), np.float32), None
        while self.env.agents:
            observation, reward, terminated, truncated, info = self.env.last()
            player = self.names.index(self.env.agent_selection)
            outcomes[:, player] += np.asarray(reward).item(), terminated, truncated
            if not (terminated or truncated):
                self.shown = self._show(observation, info)
                break
            if not terminated:  # It bootstraps from this.
                last = self._show(observation, info)
            self.env.step(None)
        ended, is_cut = not self.env.agents, last is not None
        observation, shown = last if ended and last else self.shown
        info = shown | dict(numbers_in(info)) | outcomes_info(*outcomes)
        return observation, float(outcomes[0].mean()), ended and not is_cut, ended and is_cut, info

    def _show(self, given: Any, info: Any) -> tuple[Any, dict[str, Any]]:
        self.to_play = self.names.index(self.env.agent_selection)
        observation, mask = with_mask_apart(self.own, given)
        masks = {key: info[key] for key in (MASK_KEY, JOINT_MASK_KEY) if key in (info or {})}
        return observation, masks | ({} if mask is None else {MASK_KEY: mask})
