"""Any game of Pgx."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.errors import unknown_name
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module

HIDE_INFORMATION = ("bridge_bidding", "kuhn_poker", "leduc_holdem", "sparrow_mahjong", "mahjong")


class Seated(NamedTuple):
    state: Any
    first: Array
    """Pgx deals its players' numbers at random, and here player 0 is the one who begins."""


@component
class PgxGame:
    id: str

    max_episode_steps = None
    runs_other_code = True

    @property
    def spaces(self) -> Spaces:
        game = _make(self.id)
        state = jax.eval_shape(game.init, jax.random.key(0))
        return Spaces(
            Box(state.observation.shape, str(state.observation.dtype)),
            Choices.of(len(state.legal_action_mask)),
            masked=True,
            players=game.num_players,
            perfect_information=self.id not in HIDE_INFORMATION,
        )

    def reset(self, key: Key) -> tuple[Seated, Array]:
        state = _make(self.id).init(key)
        return Seated(state, state.current_player), state.observation

    def step(self, seated: Seated, action: Array, key: Key) -> tuple[Seated, Outcome]:
        state = _make(self.id).step(seated.state, action, key)
        players = len(state.rewards)
        rewards = state.rewards[(jnp.arange(players) + seated.first) % players]
        outcome = Outcome(state.observation, rewards, state.terminated, state.truncated)
        return Seated(state, seated.first), outcome

    def to_play(self, seated: Seated) -> Any:
        return (seated.state.current_player - seated.first) % len(seated.state.rewards)

    def action_mask(self, seated: Seated) -> Any:
        return seated.state.legal_action_mask


@functools.cache
def _make(id: str) -> Any:
    with jax.ensure_compile_time_eval():  # It makes arrays as it is imported.
        pgx = import_module("pgx")
        if id not in pgx.available_envs():
            raise unknown_name("game", id, pgx.available_envs())
        return pgx.make(id)
