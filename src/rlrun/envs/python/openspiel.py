"""Any game of OpenSpiel. Chance moves by itself, and players who move at once take turns unseen."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.errors import UsageError, unknown_name
from rlrun.envs.python.turn_based import Stepped, TurnBased, outcomes_info
from rlrun.spaces.signature import MASK_KEY
from rlrun.system.importing import import_module


class OpenSpiel(TurnBased):
    """A player sees its `information_state_tensor` if anything is hidden and the game has one, and
    otherwise its `observation_tensor`. Both are flat, as OpenSpiel gives them.
    """

    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

    def __init__(self, id: str, render_mode: str | None = None, **parameters: Any) -> None:
        pyspiel, self.render_mode = import_module("pyspiel"), render_mode
        if (name := id.partition("(")[0]) not in pyspiel.registered_names():
            raise unknown_name("game", name, pyspiel.registered_names())
        game = pyspiel.load_game(id, parameters) if parameters else pyspiel.load_game(id)
        if game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS:
            game = pyspiel.convert_to_turn_based(game)
        self.game, self.players, kind = game, game.num_players(), game.get_type()
        self.perfect_information = kind.information == kind.Information.PERFECT_INFORMATION
        self.recalls = kind.provides_information_state_tensor and not (
            self.perfect_information and kind.provides_observation_tensor
        )
        if not (self.recalls or kind.provides_observation_tensor):
            raise UsageError(f"OpenSpiel gives {id} no observation in numbers.")
        size = game.information_state_tensor_size if self.recalls else game.observation_tensor_size
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size(),))
        self.action_space = gym.spaces.Discrete(game.num_distinct_actions())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.paid = self.game.new_initial_state(), np.zeros(self.players)
        self._let_chance_move()
        return self._show()

    def step(self, action: Any) -> Stepped:
        self.state.apply_action(int(action))
        self._let_chance_move()
        before, self.paid, ended = (
            self.paid,
            np.array(self.state.returns()),
            self.state.is_terminal(),
        )
        observation, info = (self.shown, {}) if ended else self._show()
        rewards = self.paid - before
        return observation, float(rewards.mean()), ended, False, info | outcomes_info(rewards)

    def render(self) -> Any:
        return str(self.state)

    def _let_chance_move(self) -> None:
        while self.state.is_chance_node():
            outcomes, chances = zip(*self.state.chance_outcomes(), strict=True)
            drawn = np.searchsorted(np.cumsum(chances[:-1]), self.np_random.random(), "right")
            self.state.apply_action(outcomes[drawn])

    def _show(self) -> tuple[Any, dict[str, Any]]:
        state, self.to_play = self.state, self.state.current_player()
        tensor = state.information_state_tensor if self.recalls else state.observation_tensor
        self.shown = np.array(tensor(self.to_play), np.float32)
        return self.shown, {MASK_KEY: np.array(state.legal_actions_mask(), bool)}
