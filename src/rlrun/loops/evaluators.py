"""Evaluators: they play any episodes with one model for each run of a batch."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from numpy.typing import NDArray

from rlrun.actor import Deployed
from rlrun.core import info
from rlrun.core.clock import Step
from rlrun.core.errors import RunError
from rlrun.envs.jax.as_gymnasium import episode_seed
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.vector import Episode, VectorEnv, record_type
from rlrun.loops import in_loop
from rlrun.loops.evaluation import (
    Act,
    Dims,
    EnvsInLoop,
    EpisodeStats,
    EvalPolicy,
    EvalSettings,
    Series,
    begin_episodes,
    eval_episode,
    partly_random,
    play_jax_envs,
    play_python_envs,
    random_policy,
    without_carry,
)
from rlrun.loops.jax_loop import RunSpec
from rlrun.loops.records import as_bytes
from rlrun.loops.run_batch import RunBatch
from rlrun.spaces.entities import making_room
from rlrun.spaces.signature import Spaces
from rlrun.system.callback import Host
from rlrun.system.program import Program

MOST_PLAYS = 10


class Episodes(NamedTuple):
    """Some episodes of a series, and the action dimensions that are drawn at random in them."""

    series: Series
    numbers: range
    random_dims: Dims = ()
    opponent: Any = None
    """In a game, who has the other seats. None: random play."""

    def rounds(self, size: int) -> list[range]:
        """The last round may have more than are wanted."""
        return [range(first, first + size) for first in self.numbers[::size]]


Play = Callable[[Episodes], EpisodeStats]
"""An evaluator, as it serves one model of one run."""


class Evaluator(Protocol):
    def __call__(
        self, deployed: Sequence[Deployed], step: int, episodes: Episodes
    ) -> list[EpisodeStats]: ...

    def close(self) -> None: ...


class JaxEvaluator:
    """It takes the shapes of `deployed` at the start, and compiles while the runs train."""

    def __init__(
        self, batch: RunBatch, runs: Sequence[RunSpec], settings: EvalSettings, deployed: Deployed
    ) -> None:
        self.batch, self.runs, self.settings = batch, batch.stack(runs), settings
        self.no_dims = np.zeros(runs[0].agent.spaces.action_dims, bool)
        self.run_seeds = [int(run.seed) for run in runs]
        seeds = self._seeds(Series.REPORT, range(settings.episodes))
        shapes = batch.stacked_shapes(deployed)
        examples = (settings, Step.at(0), self.no_dims, self.runs, shapes, seeds)
        self.program = batch.compile(play_jax_envs, *examples, shared=3, digest=runs[0].digest())

    def __call__(
        self, deployed: Sequence[Deployed], step: int, episodes: Episodes
    ) -> list[EpisodeStats]:
        shared = (self.settings, Step.at(step), self.no_dims | (episodes.random_dims or False))
        models = self.batch.stack(deployed)
        rounds = [
            self.program(*shared, self.runs, models, self._seeds(episodes.series, numbers))
            for numbers in episodes.rounds(self.settings.episodes)
        ]
        by_run = zip(*map(self.batch.split, jax.device_get(rounds)), strict=True)
        return [EpisodeStats.join(played, len(episodes.numbers)) for played in by_run]

    def close(self) -> None:
        pass

    def _seeds(self, series: Series, numbers: range) -> Any:
        return self.batch.stack([_jax_seeds(seed, series, numbers) for seed in self.run_seeds])


@functools.lru_cache(maxsize=1024)
def _jax_seeds(run_seed: int, series: Series, numbers: range) -> NDArray[np.uint32]:
    """Those that the env's Gymnasium form would use, in which a function plays."""
    seeds = (eval_episode(run_seed, series, number).seed for number in numbers)
    return np.array([episode_seed(np.random.default_rng(seed)) for seed in seeds])


class PythonEvaluator:
    """Calls `heartbeat` at every step, which may raise to abandon the evaluation."""

    def __init__(
        self,
        batch: RunBatch,
        policy: EvalPolicy,
        env: PythonEnv,
        num_envs: int,
        heartbeat: Callable[[], None],
    ) -> None:
        """`policy` has the run's seed. Of its weights only the shapes matter."""
        self.batch, self.policy, self.env, self.settings = batch, policy, env, policy.settings
        self.num_envs, self.heartbeat = min(num_envs, self.settings.episodes), heartbeat
        self.envs: VectorEnv | None = None
        self.program = self._compile() if self.num_envs else None

    def __call__(
        self, deployed: Sequence[Deployed], step: int, episodes: Episodes
    ) -> list[EpisodeStats]:
        return making_room(
            self.env.spaces, lambda spaces: self._play_all(spaces, deployed, step, episodes)
        )

    def _play_all(
        self, spaces: Spaces, deployed: Sequence[Deployed], step: int, episodes: Episodes
    ) -> list[EpisodeStats]:
        if spaces != self.env.spaces:
            self.close()
            self.env = dataclasses.replace(self.env, spaces=spaces)
            self.program = self._compile()
        rounds, seed = [], int(self.policy.seed)
        policy = jax.device_put(self.policy._replace(deployed=deployed[0], step=Step.at(step)))
        for numbers in episodes.rounds(self.num_envs):
            starts = [eval_episode(seed, episodes.series, number) for number in numbers]
            play = functools.partial(self._play, policy, starts, episodes.random_dims)
            rounds.append(
                self._whole(play, range(self.num_envs)[: episodes.numbers.stop - numbers.start])
            )
        return [EpisodeStats.join(rounds, len(episodes.numbers))]

    def close(self) -> None:
        if self.envs:
            self.envs.close()
        self.envs = None

    def _play(
        self, policy: EvalPolicy, starts: Sequence[Episode], dims: Dims, wanted: Sequence[int]
    ) -> EpisodeStats:
        envs, policy = self._open(), policy._replace(seed=jax.device_put(np.uint32(starts[0].seed)))
        if self.program and not dims:
            return self._play_in_loop(self.program, policy, begin_episodes(envs, starts, wanted))
        act, most = self._act(policy.act, starts, dims), self.settings.max_steps
        return play_python_envs(act, envs, starts, most, lambda _: self.heartbeat(), wanted)

    def _compile(self) -> Program | None:
        """None unless a compiled loop may step the envs, which is several times faster."""
        if not in_loop.is_possible(self.env, self.batch):
            return None
        records = as_bytes(np.zeros(self.num_envs, record_type(self.env.spaces)))
        examples = (self.policy, records, np.zeros(self.num_envs, bool), np.int32(0))
        return self.batch.compile(EnvsInLoop.play, EnvsInLoop(self.env.spaces), *examples)

    def _play_in_loop(self, program: Program, policy: EvalPolicy, running: Any) -> EpisodeStats:
        envs, dtype = self._open(), self.env.spaces.blank_action().dtype

        def answer(message: bytes) -> bool:
            envs.step(np.frombuffer(message, np.float32).astype(dtype).reshape(self.num_envs, -1))
            self.heartbeat()
            return True

        first = (EnvsInLoop(self.env.spaces), policy, as_bytes(envs.records.copy()), running)
        played, error = in_loop.serve(envs, functools.partial(program, *first), Host(answer))
        if error:
            raise error
        stats: EpisodeStats = jax.device_get(played)
        return stats._replace(info=info.columns(envs.episode_info()))

    def _whole(
        self, play: Callable[[Sequence[int]], EpisodeStats], wanted: Sequence[int]
    ) -> EpisodeStats:
        """An episode that a crash has cut is played again, so that no return is of half of one."""
        stats, envs = play(wanted), self._open()
        for _ in range(MOST_PLAYS):
            if not (wanted := sorted(envs.lost.intersection(wanted))):
                return stats
            stats = stats.with_episodes(wanted, play(wanted))
        raise RunError(
            f"An episode of the evaluation was cut by a crash {MOST_PLAYS} times in a row. "
            "Mend the env, or shorten its episodes with eval.max_steps."
        )

    def _act(self, act: Act, starts: Sequence[Episode], random_dims: Dims) -> Act:
        if not random_dims:
            return act
        random = random_policy(self.env.spaces, starts)
        return (
            without_carry(random) if all(random_dims) else partly_random(act, random, random_dims)
        )

    def _open(self) -> VectorEnv:
        try:
            self.envs = self.envs or self.env.open(self.num_envs)
        except RunError as error:
            raise RunError(
                f"{error}\nThat was for the evaluation. If only one of this env can exist, set "
                "env.num_envs=1 eval.num_envs=1 eval.every=0.",
                error.trace,
            ) from None
        return self.envs
