"""From the moves of a turn-based game to each player's own transitions.

A player's transition runs from its move to its next turn, with all that it is paid in between. So a
learner sees a game as it would an env of one agent, and never negates a value.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.types import Batch, Transition


class Waiting(NamedTuple):
    """`[env, players - 1]`, the oldest first: the moves that are not stored yet.

    The player to move has no open one. So each move lets exactly one closed transition out.
    """

    moves: Transition
    is_open: Array

    @staticmethod
    def start(blank: Transition, players: int) -> "Waiting":
        """With fillers, from which nothing is learnt."""
        yes = jnp.ones_like(blank.truncated)
        filler = Waiting(blank._replace(truncated=yes, is_reset=yes), ~yes)
        return trees.each(lambda x: jnp.repeat(jnp.asarray(x)[:, None], players - 1, 1), filler)

    def add(self, move: Transition) -> tuple["Waiting", Transition]:
        """What waits after one more move in each env, and the transitions to store."""
        found: tuple[Waiting, Transition] = jax.vmap(_add)(self, move)
        return found

    def cut(self, envs: Array) -> "Waiting":
        """The open moves of these envs will never have an outcome."""
        is_lost, moves = self.is_open & envs[:, None], self.moves
        assert moves.is_reset is not None
        moves = moves._replace(
            truncated=moves.truncated | is_lost, is_reset=moves.is_reset | is_lost
        )
        return Waiting(moves, self.is_open & ~is_lost)


def _add(waiting: Waiting, move: Transition) -> tuple[Waiting, Transition]:
    outcomes, no = move.agents, jnp.bool(False)
    assert outcomes is not None
    # Until its next turn comes, its own observation stands in for the next one.
    opened = move._replace(
        next_obs=move.obs._replace(memory=move.next_obs.memory),
        reward=jnp.float32(0),
        terminated=no,
        truncated=no,
        agents=None,
        duration=None if move.duration is None else jnp.float32(0),
        is_reset=no,
    )
    moves, is_open = trees.each(
        lambda x, y: jnp.concatenate([x, y[None]]), waiting, Waiting(opened, ~no)
    )
    own = trees.each(lambda by_player: by_player[moves.obs.player], outcomes)
    is_next = is_open & (moves.obs.player == move.next_obs.player)
    seen = trees.repeat(move.next_obs._replace(memory=None), len(is_open))
    next_obs = trees.select_rows(is_next, seen, moves.next_obs._replace(memory=None))
    terminated = is_open & (own.terminated | move.terminated)
    truncated = is_open & (own.truncated | move.truncated)
    moves = moves._replace(
        next_obs=next_obs._replace(memory=moves.next_obs.memory),
        reward=moves.reward + jnp.where(is_open, own.reward, 0),
        terminated=moves.terminated | terminated,
        truncated=moves.truncated | truncated,
        duration=jax.tree.map(lambda x, more: x + is_open * more, moves.duration, move.duration),
    )
    is_open &= ~(is_next | terminated | truncated)
    out, places = is_open.argmin(), jnp.arange(len(is_open) - 1)
    rest = trees.each(lambda x: x[places + (places >= out)], Waiting(moves, is_open))
    return rest, trees.each(lambda x: x[out], moves)


def by_player(batch: Batch, players: int, window: int | None, remembers: bool) -> Batch:
    """A buffer holds the players' transitions mixed, and a learner needs runs of one player's.

    `window` is the length that a replay's are to have, and None for a rollout.
    """
    (envs, time), movers = batch.valid.shape, batch.window.obs.player
    if window is not None:
        return of_one_player(batch, movers[:, 0], window) if window > 1 else batch
    if not remembers:
        return _in_order(batch, movers, time)
    # A sequence must not run on from one player's carry into another's moves.
    copies = trees.each(lambda x: x.repeat(players, axis=0), batch)
    return of_one_player(copies, jnp.tile(jnp.arange(players), envs), time)


def of_one_player(batch: Batch, player: Array, length: int) -> Batch:
    """Each window's first `length` transitions of its `player`. Any others are not `valid`."""
    is_own = batch.valid & (batch.window.obs.player == player[:, None])
    return _in_order(batch._replace(valid=is_own), ~is_own, length)


def _in_order(batch: Batch, keys: Array, length: int) -> Batch:
    order = jnp.argsort(keys, axis=1, stable=True)[:, :length]
    rows = jnp.arange(len(order))[:, None]
    window, valid = trees.each(lambda x: x[rows, order], (batch.window, batch.valid))
    players, is_filler = window.obs.player, window.is_reset
    assert is_filler is not None
    breaks = jnp.pad((players[:, 1:] != players[:, :-1]) | is_filler[:, 1:], ((0, 0), (0, 1)))
    return batch._replace(window=window._replace(truncated=window.truncated | breaks), valid=valid)
