"""Evaluation. Each episode has its own seed and runs to its end.

Taking the first episodes to finish among envs that reset themselves would favour short ones.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.actor import Carry, Deployed
from rlrun.agent import Agent
from rlrun.core import info, trees
from rlrun.core.clock import Step
from rlrun.core.errors import RunError
from rlrun.core.metrics import FAULTS
from rlrun.core.streams import Stream
from rlrun.core.types import Action, Key, Metrics, Obs, Outcome, PyTree
from rlrun.envs.jax.as_gymnasium import episode_key, episode_seed
from rlrun.envs.jax.vector import EnvState
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.vector import Episode, Start, VectorEnv
from rlrun.loops import jax_info
from rlrun.loops.jax_loop import RunSpec
from rlrun.loops.records import read_obs, read_outcome
from rlrun.loops.reports import find_faults
from rlrun.loops.run_batch import RunBatch
from rlrun.loops.sources import EnvSource
from rlrun.ops import control
from rlrun.spaces.signature import Spaces

Act = Callable[[Carry, Obs, Any, Any], tuple[Any, Carry]]
"""From a carry, observations, the last rewards and a number that differs at each call, to the
actions and the next carry. An episode may start with a carry of None."""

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
    deployed: Deployed
    seed: Any
    step: Step

    @jax.jit
    def act(self, carry: Carry, obs: Obs, reward: Array, draw: Any) -> tuple[Action, Carry]:
        carry = self.agent.with_reward(carry or self.agent.initial_carry(obs.count), reward)
        key = None if self.settings.deterministic else self.key(draw)
        return self.agent.step(self.deployed, carry, obs, key, self.step)

    def key(self, draw: Any) -> Key:
        return jax.random.fold_in(Stream.EVAL_ACT.key(self.seed), draw)


def random_policy(spaces: Spaces, episodes: Sequence[Episode]) -> Callable[[Obs], Any]:
    """Uniformly random legal actions for Python envs, which need no compiling."""
    generators = [np.random.default_rng([each.seed, Stream.EVAL_ACT]) for each in episodes]
    dtype = spaces.blank_action().dtype

    def noise(*shape: int) -> Any:
        return np.stack([generator.uniform(-1, 1, shape) for generator in generators])

    def act(obs: Obs) -> Any:
        parts = [noise(spaces.box_dims)]
        if spaces.discrete_dims:
            scores = np.where(spaces.legal(obs), noise(*spaces.choices.shape), -2)
            parts.insert(0, scores.argmax(-1))
        return np.hstack(parts).astype(dtype)

    return act


def without_carry(policy: Callable[[Obs], Any]) -> Act:
    return lambda carry, obs, reward, draw: (policy(obs), carry)


def partly_random(act: Act, random: Callable[[Obs], Any], dims: Dims) -> Act:
    def mixed(carry: Carry, obs: Obs, reward: Any, draw: Any) -> tuple[Any, Carry]:
        action, carry = act(carry, obs, reward, draw)
        return np.where(dims, random(obs), action), carry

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
    carry: Carry
    reward: Any

    @staticmethod
    def start(envs: PyTree, obs: Obs, stats: EpisodeStats, carry: Carry = None) -> "_EvalState":
        return _EvalState(np.int64(0), envs, obs, stats, carry, np.zeros_like(stats.returns))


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
        draw = (first_draw + state.time).astype(np.uint32)
        action, carry = act(state.carry, state.obs, state.reward, draw)
        envs, obs, outcome = step_envs(state.envs, action, state.time)
        stats = state.stats.add(state.obs, outcome)
        return _EvalState(state.time + 1, envs, obs, stats, carry, outcome.reward)

    return while_loop(keep_going, step, start).stats


def play_jax_envs(
    settings: EvalSettings,
    step: Step,
    at_random: Array,
    run: RunSpec,
    deployed: Deployed,
    seeds: Array,
) -> EpisodeStats:
    """All the episodes at once, within a compiled program. Each has one of the `seeds`."""
    env, keys_at = cast(EnvSource, run.source).env, jax.vmap(episode_key, (0, None))

    def step_envs(envs: EnvState, action: Action, time: Array) -> tuple[EnvState, Obs, Outcome]:
        # An env goes on from a fresh start once it has ended, as it may not step past its end.
        envs, outcome = jax.vmap(env.step_one)(envs, action, keys_at(seeds, time + 1))
        envs = trees.select_rows(outcome.terminated | outcome.truncated, first, envs)
        return envs, envs.obs, outcome

    envs = first = jax.vmap(env.reset_one)(keys_at(seeds, 0))
    stats = EpisodeStats.start(np.ones(settings.episodes, bool))
    stats = stats._replace(info=jax_info.blank(env, settings.episodes))
    policy = EvalPolicy(settings, run.agent, deployed, run.seed, step)

    def act(carry: Carry, obs: Obs, reward: Array, draw: Array) -> tuple[Action, Carry]:
        random = run.agent.at_random(obs, jax.random.fold_in(policy.key(draw), seeds[0])).action
        action, carry = policy.act(carry, obs, reward, draw)
        return jnp.where(at_random, random, action), carry

    start = _EvalState.start(envs, envs.obs, stats, run.agent.initial_carry(settings.episodes))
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
    start = _EvalState.start(None, read_obs(envs.spaces, records), EpisodeStats.start(counted))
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
        self,
        deployed: Sequence[Deployed],
        step: int,
        at_random: bool = False,
        random_dims: Dims = (),
    ) -> list[EpisodeStats]:
        """One evaluation for each run of a batch. For random play, `step` is the series."""

    def close(self) -> None: ...


class JaxEvaluator:
    """It takes the shapes of `deployed` at the start, and compiles while the runs train."""

    def __init__(
        self, batch: RunBatch, runs: Sequence[RunSpec], settings: EvalSettings, deployed: Deployed
    ) -> None:
        self.batch, self.runs, self.settings = batch, batch.stack(runs), settings
        self.no_dims = np.zeros(runs[0].agent.spaces.action_dims, bool)
        self.run_seeds = [int(run.seed) for run in runs]
        self.seeds = self._seeds_of(0)
        shapes = batch.stacked_shapes(deployed)
        examples = (settings, Step.at(0), self.no_dims, self.runs, shapes, self.seeds)
        self.program = batch.compile(play_jax_envs, *examples, shared=3, digest=runs[0].digest())

    def __call__(
        self,
        deployed: Sequence[Deployed],
        step: int,
        at_random: bool = False,
        random_dims: Dims = (),
    ) -> list[EpisodeStats]:
        shared = (self.settings, Step.at(step), self.no_dims | (random_dims or at_random))
        seeds = self._seeds_of(step) if at_random else self.seeds
        stats = self.program(*shared, self.runs, self.batch.stack(deployed), seeds)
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
        self,
        deployed: Sequence[Deployed],
        step: int,
        at_random: bool = False,
        random_dims: Dims = (),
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
            EvalPolicy(self.settings, self.agent, deployed[0], np.uint32(self.seed), Step.at(step))
        )
        count, series, rounds = self.settings.episodes, step if at_random else 0, []
        for first in range(0, count, self.num_envs):
            episodes = [eval_episode(self.seed, series, first + n) for n in range(self.num_envs)]
            act = without_carry(random_policy(envs.spaces, episodes)) if at_random else policy.act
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
