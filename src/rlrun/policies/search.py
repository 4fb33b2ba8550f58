"""Gumbel search (Danihelka et al. 2022), by mctx, in a game whose rules are known."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.component import component
from rlrun.core.fields import Count, Fraction
from rlrun.core.types import Action, Decision, Key, Mask, Obs, Outcome, PyTree
from rlrun.ops import choices
from rlrun.policies.stochastic import Stochastic
from rlrun.protocols import Learner
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module, require_extra

Evaluate = Callable[[Obs], tuple[Any, Array]]
Move = Callable[[Any, Action, Key], tuple[Any, Outcome]]


@component
class Search(Stochastic):
    """It searches in training. Evaluation and a loaded agent play by the network alone.

    Attributes:
        simulations: The positions that are looked at for each move.
        eps: The share of moves that are played at random, so that bad positions are learnt too.
    """

    spaces: Spaces
    learner: Learner
    simulations: Count = 16
    eps: Fraction = 0.1

    def check(self) -> None:
        require_extra("search", "policy=search")

    def blank_extras(self) -> PyTree:
        return {"probs": jnp.zeros(self.spaces.choices.shape[1]), "value": jnp.float32(0)}

    def sample(self, output: Any, mask: Mask, key: Key, step: Any) -> Decision:
        return output.sample(key)._replace(extras=trees.repeat(self.blank_extras(), len(mask)))  # type: ignore[no-any-return]

    def search(self, evaluate: Evaluate, move: Move, games: Any, key: Key) -> Decision:
        """Each of the `games` has an `obs`. With two players, one's gain is the other's loss."""
        mctx, (search_key, explore_key) = import_module("mctx"), jax.random.split(key)

        def expand(_: None, key: Key, action: Array, node: Any) -> Any:
            before, was_over = node
            after, outcome = move(before, action[:, None], jax.random.split(key, len(action)))
            assert outcome.agents is not None
            mover, (policy, value) = before.obs.player, evaluate(after.obs)
            reward = jnp.take_along_axis(outcome.agents.reward, mover[:, None], axis=1)[:, 0]
            is_over = was_over | outcome.terminated
            # A player who moves again keeps the value's sign.
            sign = jnp.where(after.obs.player == mover, 1.0, -1.0)
            found = mctx.RecurrentFnOutput(
                reward=jnp.where(was_over, 0, reward),
                discount=jnp.where(is_over, 0, sign * getattr(self.learner, "gamma", 1) ** 0.5),
                prior_logits=policy.log_probs[:, 0],
                value=jnp.where(is_over, 0, value),
            )
            return found, (after, is_over)

        policy, value = evaluate(games.obs)
        legal = jnp.broadcast_to(self.spaces.legal(games.obs), policy.log_probs.shape)
        root = (games, jnp.zeros(len(value), bool))
        found = mctx.gumbel_muzero_policy(
            None,
            search_key,
            mctx.RootFnOutput(prior_logits=policy.log_probs[:, 0], value=value, embedding=root),
            expand,
            self.simulations,
            invalid_actions=~legal[:, 0],
        )
        best = found.action[:, None]
        value = choices.gather(found.search_tree.summary().qvalues[:, None], best)[:, 0]
        preferred = jax.nn.one_hot(best, legal.shape[-1], dtype=bool)
        action = choices.explore(explore_key, preferred, legal, jnp.asarray(self.eps))
        return Decision(action, extras={"probs": found.action_weights, "value": value})
