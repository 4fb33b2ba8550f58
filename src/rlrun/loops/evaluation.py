"""Evaluation. Each episode has its own seed and runs to its end.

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
from numpy.typing import NDArray

from rlrun.agent import Actor, Agent
from rlrun.core import info, trees
from rlrun.core.clock import Step
from rlrun.core.errors import RunError
from rlrun.core.metrics import FAULTS
from rlrun.core.streams import Stream
from rlrun.core.types import Action, Key, Memory, Metrics, Obs, Outcome, PyTree
from rlrun.envs.jax.as_gymnasium import episode_key, episode_seed
from rlrun.envs.jax.vector import EnvState
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.vector import Episode, Start, VectorEnv
from rlrun.loops import jax_info
from rlrun.loops.jax_loop import RunSpec
from rlrun.loops.records import read_obs, read_outcome
from rlrun.loops.reports import find_faults
from rlrun.loops.run_batch import RunBatch
from rlrun.ops import control
from rlrun.spaces.signature import Spaces

Act = Callable[[Obs, Any], tuple[Any, Memory | None]]
"""From observations, and a number that differs at each call, to the actions and the next memory.

An episode's first observation may come without a memory.
"""

Dims = tuple[bool, ...]
"""For each dimension of the action, whether it is drawn at random. Empty: none is."""

OnStep = Callable[[NDArray[Any] | None], None]
"""Called after the envs' reset with None, and after each step with the actions."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class EvalSettings:
    episodes: int
    max_steps: int
    deterministic: bool


class EvalPolicy(NamedTuple):
    """An agent at one step of its run, which sets how much it explores."""

    settings: EvalSettings
    agent: Agent
    actor: Actor
    seed: Any
    step: Step

    @jax.jit
    def act(self, obs: Obs, draw: Any) -> tuple[Action, Memory | None]:
        count = len(jax.tree.leaves(obs.value)[0])
        obs = obs._replace(memory=obs.memory or self.agent.first_memory(count))
        if self.settings.deterministic:
            action = self.agent.predict(self.actor, obs)
        else:
            action = self.agent.sample(self.actor, obs, self.key(draw), self.step).action
        return action, self.agent.remember(self.actor, obs, action)

    def key(self, draw: Any) -> Key:
        return jax.random.fold_in(Stream.EVAL_ACT.key(self.seed), draw)


def random_policy(spaces: Spaces, episodes: Sequence[Episode]) -> Act:
    """Uniformly random legal actions for Python envs, which need no compiling."""
    generators = [np.random.default_rng([each.seed, Stream.EVAL_ACT]) for each in episodes]
    dtype = spaces.blank_action().dtype

    def noise(*shape: int) -> Any:
        return np.stack([generator.uniform(-1, 1, shape) for generator in generators])

    def act(obs: Obs, draw: Any) -> Any:
        parts = [noise(spaces.box_dims)]
        if spaces.discrete_dims:
            parts.insert(
                0, np.where(spaces.legal(obs), noise(*spaces.choices.shape), -2).argmax(-1)
            )
        return np.hstack(parts).astype(dtype), None

    return act


def partly_random(act: Act, random: Act, dims: Dims) -> Act:
    def mixed(obs: Obs, draw: Any) -> tuple[Any, Memory | None]:
        action, memory = act(obs, draw)
        return np.where(dims, random(obs, draw)[0], action), memory

    return mixed


class EpisodeStats(NamedTuple):
    """One entry per episode."""

    returns: Any
    lengths: Any
    running: Any
    """Whether the episode is still running. After the evaluation: whether `max_steps` cut it."""
    faults: Metrics
    info: dict[str, Any]
    """The totals of `core.info`."""

    @staticmethod
    def start(running: NDArray[np.bool_]) -> "EpisodeStats":
        zeros: Any = np.zeros(len(running), np.int32)
        return EpisodeStats(np.float32(zeros), zeros, running, dict.fromkeys(FAULTS, zeros[0]), {})

    @staticmethod
    def join(rounds: Sequence["EpisodeStats"], episodes: int) -> "EpisodeStats":
        """The first `episodes` of several rounds."""
        faults = functools.reduce(functools.partial(trees.each, max), (r.faults for r in rounds))
        names = sorted({name for stats in rounds for name in stats.info})
        per_episode = (
            r._replace(faults={}, info={n: r.info.get(n, np.zeros(len(r.returns))) for n in names})
            for r in rounds
        )
        joined: EpisodeStats = trees.each(lambda *x: np.concatenate(x)[:episodes], *per_episode)
        return joined._replace(faults=faults)

    @jax.jit
    def add(self, obs: Obs, outcome: Outcome) -> "EpisodeStats":
        return EpisodeStats(
            self.returns + jnp.where(self.running, outcome.reward, 0),
            self.lengths + self.running,
            self.running & ~outcome.terminated & ~outcome.truncated,
            trees.each(jnp.maximum, self.faults, find_faults(obs, outcome, self.running)),
            jax_info.add(self.info, outcome, self.running),
        )

    def info_totals(self) -> dict[str, float]:
        return {name: float(np.sum(column, dtype=float)) for name, column in self.info.items()}


class _EvalState(NamedTuple):
    time: Any
    envs: PyTree
    obs: Obs
    stats: EpisodeStats


def _run_episodes(
    act: Act,
    max_steps: int,
    start: _EvalState,
    step_envs: Callable[[PyTree, Action, Any], tuple[PyTree, Obs, Outcome]],
    while_loop: Callable[..., _EvalState],
    first_draw: int = 0,
) -> EpisodeStats:
    """Play one episode in each env, with a compiled `while_loop` or its equivalent in Python."""

    def keep_going(state: _EvalState) -> Any:
        return (state.time < max_steps) & state.stats.running.any()

    def step(state: _EvalState) -> _EvalState:
        action, memory = act(state.obs, (first_draw + state.time).astype(np.uint32))
        envs, obs, outcome = step_envs(state.envs, action, state.time)
        obs = obs._replace(memory=memory and memory.with_reward(outcome.reward))
        stats = state.stats.add(state.obs._replace(memory=None), outcome)
        return _EvalState(state.time + 1, envs, obs, stats)

    return while_loop(keep_going, step, start).stats


def play_jax_envs(
    settings: EvalSettings, step: Step, at_random: Array, run: RunSpec, actor: Actor, seeds: Array
) -> EpisodeStats:
    """All the episodes at once, within a compiled program. Each has one of the `seeds`."""
    keys_at = jax.vmap(episode_key, (0, None))

    def step_envs(envs: EnvState, action: Action, time: Array) -> tuple[EnvState, Obs, Outcome]:
        # An env goes on from a fresh start once it has ended, as it may not step past its end.
        envs, outcome = jax.vmap(run.env.step_one)(envs, action, keys_at(seeds, time + 1))
        envs = trees.select_rows(outcome.terminated | outcome.truncated, first, envs)
        return envs, envs.obs, outcome

    envs = first = jax.vmap(run.env.reset_one)(keys_at(seeds, 0))
    stats = EpisodeStats.start(np.ones(settings.episodes, bool))
    stats = stats._replace(info=jax_info.blank(run.env, settings.episodes))
    policy = EvalPolicy(settings, run.agent, actor, run.seed, step)

    def act(obs: Obs, draw: Array) -> tuple[Action, Memory | None]:
        random = run.agent.at_random(obs, jax.random.fold_in(policy.key(draw), seeds[0])).action
        action, memory = policy.act(obs, draw)
        return jnp.where(at_random, random, action), memory

    obs = envs.obs._replace(memory=run.agent.first_memory(settings.episodes))
    start = _EvalState(jnp.int32(0), envs, obs, stats)
    return _run_episodes(act, settings.max_steps, start, step_envs, control.while_loop)


def play_python_envs(
    settings: EvalSettings, act: Act, envs: VectorEnv, episodes: Sequence[Episode], on_step: OnStep
) -> EpisodeStats:
    """One episode in each env. Those numbered `settings.episodes` or above are ignored."""

    def step_envs(_: None, action: Action, time: int) -> tuple[None, Obs, Outcome]:
        records = envs.step(actions := np.asarray(action))
        on_step(actions)
        return None, read_obs(envs.spaces, records), read_outcome(envs.spaces, records)

    def while_loop(keep_going: Any, step: Any, state: _EvalState) -> _EvalState:
        while keep_going(state):
            state = step(state)
            state = state._replace(
                stats=state.stats._replace(running=np.asarray(state.stats.running))
            )
        return state

    records = envs.start({env: Start(each, autoreset=False) for env, each in enumerate(episodes)})
    on_step(None)
    counted = np.array([episode.number < settings.episodes for episode in episodes])
    start = _EvalState(
        np.int64(0), None, read_obs(envs.spaces, records), EpisodeStats.start(counted)
    )
    first_draw = episodes[0].number * settings.max_steps
    stats: EpisodeStats = jax.device_get(
        _run_episodes(act, settings.max_steps, start, step_envs, while_loop, first_draw)
    )
    return stats._replace(info=info.columns(envs.episode_info()))


def eval_episode(seed: int, series: int, number: int) -> Episode:
    """Every policy is evaluated on series 0, so that scores are paired. Random play takes more."""
    return Episode(seed, Stream.EVAL_ENV, series, number)


class Evaluator(Protocol):
    def __call__(
        self, actors: Sequence[Actor], step: int, at_random: bool = False, random_dims: Dims = ()
    ) -> list[EpisodeStats]:
        """One evaluation for each run of a batch. For random play, `step` is the series."""

    def close(self) -> None: ...


class JaxEvaluator:
    """It takes the shapes of an `actor` at the start, so that it compiles while the runs train."""

    def __init__(
        self, batch: RunBatch, runs: Sequence[RunSpec], settings: EvalSettings, actor: Actor
    ) -> None:
        self.batch, self.runs, self.settings = batch, batch.stack(runs), settings
        self.no_dims = np.zeros(runs[0].agent.spaces.action_dims, bool)
        self.run_seeds = [int(run.seed) for run in runs]
        self.seeds = self._seeds_of(0)
        shapes = batch.stacked_shapes(actor)
        examples = (settings, Step.at(0), self.no_dims, self.runs, shapes, self.seeds)
        self.program = batch.compile(play_jax_envs, *examples, shared=3, digest=runs[0].digest())

    def __call__(
        self, actors: Sequence[Actor], step: int, at_random: bool = False, random_dims: Dims = ()
    ) -> list[EpisodeStats]:
        shared = (self.settings, Step.at(step), self.no_dims | (random_dims or at_random))
        seeds = self._seeds_of(step) if at_random else self.seeds
        stats = self.program(*shared, self.runs, self.batch.stack(actors), seeds)
        return self.batch.split(jax.device_get(stats))

    def close(self) -> None:
        pass

    def _seeds_of(self, series: int) -> Any:
        """Those that the env's Gymnasium form would use, in which a function plays."""

        @functools.cache
        def of_run(seed: int) -> NDArray[np.uint32]:
            episodes = (eval_episode(seed, series, n) for n in range(self.settings.episodes))
            return np.array([episode_seed(np.random.default_rng(e.seed)) for e in episodes])

        return self.batch.stack([of_run(seed) for seed in self.run_seeds])


class PythonEvaluator:
    """Calls `heartbeat` at every step, which may raise to abandon the evaluation."""

    def __init__(
        self,
        agent: Agent,
        seed: int,
        env: PythonEnv,
        settings: EvalSettings,
        num_envs: int,
        heartbeat: Callable[[], None],
    ) -> None:
        self.agent, self.seed, self.env, self.settings = agent, seed, env, settings
        self.num_envs, self.heartbeat = min(num_envs, settings.episodes), heartbeat
        self.envs: VectorEnv | None = None

    def __call__(
        self, actors: Sequence[Actor], step: int, at_random: bool = False, random_dims: Dims = ()
    ) -> list[EpisodeStats]:
        try:
            envs = self.envs = self.envs or self.env.open(self.num_envs)
        except RunError as error:
            raise RunError(
                f"{error}\nThat was for the evaluation. If only one of this env can exist, set "
                "env.num_envs=1 eval.num_envs=1 eval.every=0.",
                error.trace,
            ) from None
        policy = jax.device_put(
            EvalPolicy(self.settings, self.agent, actors[0], np.uint32(self.seed), Step.at(step))
        )
        count, series, rounds = self.settings.episodes, step if at_random else 0, []
        for first in range(0, count, self.num_envs):
            episodes = [eval_episode(self.seed, series, first + n) for n in range(self.num_envs)]
            act = random_policy(envs.spaces, episodes) if at_random else policy.act
            if random_dims:
                act = partly_random(act, random_policy(envs.spaces, episodes), random_dims)
            rounds.append(
                play_python_envs(self.settings, act, envs, episodes, lambda _: self.heartbeat())
            )
        return [EpisodeStats.join(rounds, count)]

    def close(self) -> None:
        if self.envs:
            self.envs.close()
        self.envs = None
