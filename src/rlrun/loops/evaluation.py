"""Evaluation: each episode has a seed of its own and is played to its end.

Taking the first episodes to finish among envs that reset themselves would favour short ones.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.agent import Actor, Agent
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.streams import Stream
from rlrun.core.types import Action, Metrics, Obs, Outcome
from rlrun.envs.compiled import EnvState
from rlrun.envs.hosted.pool import Episode, Pool, Start, read_obs, read_outcome
from rlrun.envs.hosted.source import HostedEnv
from rlrun.loops.compiled import Member
from rlrun.loops.lanes import Lanes
from rlrun.loops.reports import FAULTS, faults


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Plan:
    episodes: int
    max_steps: int
    deterministic: bool


class Tally(NamedTuple):
    """One entry per episode."""

    returns: Any
    lengths: Any
    running: Any
    """In the end: whether `max_steps` cut the episode."""
    faults: Metrics

    @staticmethod
    def empty(episodes: int) -> "Tally":
        zeros: Any = np.zeros(episodes, np.int32)
        return Tally(zeros.astype(np.float32), zeros, zeros == 0, dict.fromkeys(FAULTS, zeros[0]))

    def add(self, obs: Obs, outcome: Outcome) -> "Tally":
        return Tally(
            self.returns + jnp.where(self.running, outcome.reward, 0),
            self.lengths + self.running,
            self.running & ~outcome.terminated & ~outcome.truncated,
            trees.each(jnp.maximum, self.faults, faults(obs, outcome, self.running)),
        )


class Evaluator(Protocol):
    def __call__(self, actors: Sequence[Actor], step: int) -> list[Tally]: ...

    def close(self) -> None: ...


@jax.jit
def choose(
    plan: Plan, step: Step, agent: Agent, seed: Array, actor: Actor, obs: Obs, turn: Array
) -> Action:
    """The action of an evaluation. `turn` is a number that differs for each call within it."""
    if plan.deterministic:
        return agent.predict(actor, obs)
    return agent.sample(
        actor, obs, jax.random.fold_in(Stream.EVAL_ACT.key(seed, step), turn), step
    ).action


def play(plan: Plan, step: Step, member: Member, actor: Actor) -> Tally:
    agent, env, seed = member
    key = Stream.EVAL_ENV.key(seed, step)

    def advance(carry: tuple[Array, EnvState, Tally]) -> tuple[Array, EnvState, Tally]:
        time, envs, tally = carry
        action = choose(plan, step, agent, seed, actor, envs.obs, time)
        after, outcome = env.step(envs, action, jax.random.fold_in(key, time + 1))
        return time + 1, after, tally.add(envs.obs, outcome)

    first = (
        jnp.int32(0),
        env.reset(jax.random.fold_in(key, 0), plan.episodes),
        Tally.empty(plan.episodes),
    )
    return jax.lax.while_loop(
        lambda c: (c[0] < plan.max_steps) & c[2].running.any(), advance, first
    )[2]


class CompiledEvaluator:
    def __init__(self, lanes: Lanes, members: Sequence[Member], plan: Plan) -> None:
        self.lanes, self.members, self.plan = lanes, lanes.stack(members), plan

    def __call__(self, actors: Sequence[Actor], step: int) -> list[Tally]:
        program = self.lanes.jit(play, shared=2)
        tallies = program(self.plan, Step.at(step), self.members, self.lanes.stack(actors))
        return self.lanes.split(jax.device_get(tallies))

    def close(self) -> None:
        pass


class HostedEvaluator:
    """Calls `heartbeat` at every step, which may raise to abandon the evaluation."""

    def __init__(
        self,
        agent: Agent,
        seed: int,
        env: HostedEnv,
        plan: Plan,
        envs: int,
        heartbeat: Callable[[], None],
    ) -> None:
        self.agent, self.seed, self.env, self.plan = agent, seed, env, plan
        self.envs, self.heartbeat = min(envs, plan.episodes), heartbeat
        self.pool: Pool | None = None

    def __call__(self, actors: Sequence[Actor], step: int) -> list[Tally]:
        firsts = range(0, self.plan.episodes, self.envs)
        waves = [self._wave(actors[0], step, first) for first in firsts]
        joined = (
            np.concatenate(part)[: self.plan.episodes]
            for part in list(zip(*waves, strict=True))[:3]
        )
        found = functools.reduce(
            functools.partial(trees.each, max), (wave.faults for wave in waves)
        )
        return [Tally._make((*joined, found))]

    def close(self) -> None:
        if self.pool:
            self.pool.close()

    def _wave(self, actor: Actor, step: int, first: int) -> Tally:
        """Play one episode in each env."""
        pool = self.pool = self.pool or self.env.open(self.envs)
        numbers = range(first, first + self.envs)
        episodes = (Episode(self.seed, Stream.EVAL_ENV, step, number) for number in numbers)
        records = pool.start(
            {env: Start(episode, autoreset=False) for env, episode in enumerate(episodes)}
        )
        tally = Tally.empty(self.envs)._replace(running=np.array(numbers) < self.plan.episodes)
        context = jax.device_put(
            (self.plan, Step.at(step), self.agent, np.uint32(self.seed), actor)
        )
        for time in range(self.plan.max_steps):
            self.heartbeat()
            obs = read_obs(self.env.spaces, records)
            turn = np.uint32((first * self.plan.max_steps + time) % 2**32)
            records = pool.step(np.asarray(choose(*context, obs, turn)))
            tally = _add(tally, obs, read_outcome(self.env.spaces, records))
            if not np.asarray(tally.running).any():
                break
        return jax.device_get(tally)  # type: ignore[no-any-return]


_add = jax.jit(Tally.add)
