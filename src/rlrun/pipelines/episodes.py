"""A stored agent in a Gymnasium env, step by step, for recording and for filming."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from rlrun.core.clock import Step
from rlrun.core.streams import Stream
from rlrun.envs.datasets import Recording, stack
from rlrun.envs.hosted.local import LocalPool
from rlrun.envs.hosted.pool import Episode, Start, read_obs
from rlrun.loops.evaluation import Plan, choose
from rlrun.pipelines.player import Player


def play(player: Player, pool: LocalPool, number: int) -> Iterator[Any]:
    """Play one episode in a pool of one env. Yields None after the reset, then each action."""
    setup, actor, step = player
    config, slot = setup.config, pool.slots[0]
    plan = Plan(1, config.eval.max_steps, config.eval.deterministic)
    context = jax.device_put((plan, Step.at(step), setup.agent, np.uint32(config.seed), actor))
    pool.start({0: Start(_episode(player, number), autoreset=False)})
    yield None
    for time in range(plan.max_steps):
        turn = np.uint32((number * plan.max_steps + time) % 2**32)
        action = np.asarray(choose(*context, read_obs(slot.spaces, pool.records), turn))
        pool.step(action)
        yield slot.spaces.action.decode(action[0])
        if slot.playing is None:
            return


def record(player: Player, pool: LocalPool, number: int) -> Recording:
    slot, spaces = pool.slots[0], pool.slots[0].spaces
    observations, masks, steps = [], [], []
    for action in play(player, pool, number):
        observations.append(spaces.as_declared(slot.observation))
        if spaces.masked:
            mask = slot.record["obs" if action is None else "next_obs"]["mask"]
            masks.append(mask[spaces.choices].astype(np.int8))
        if action is not None:
            steps.append((action, *(scalar.item() for scalar in slot.scalars)))
    actions, rewards, terminations, truncations = stack(steps)
    truncations[-1] |= not terminations[-1]  # Where eval.max_steps cut it.
    seed = _episode(player, number).seed
    return Recording(
        stack(observations),
        actions,
        rewards,
        terminations,
        truncations,
        stack(masks) if masks else None,
        seed,
    )


def _episode(player: Player, number: int) -> Episode:
    return Episode(player.setup.config.seed, Stream.EVAL_ENV, player.step, number)
