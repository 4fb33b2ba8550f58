"""Playing a turn-based game against an opponent. A player takes each seat in turn."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import jax
import numpy as np

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.assembly.build import Setup
from rlrun.assembly.envs import gymnasium_factory
from rlrun.config.schema import Config
from rlrun.config.validate import eval_env
from rlrun.core import confidence, info
from rlrun.core.clock import Step
from rlrun.core.types import Obs
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode, no_op
from rlrun.inference.function_policy import RANDOM, FunctionRun, find_function
from rlrun.inference.loading import open_checkpoint, restore_agent
from rlrun.loops.evaluation import (
    Act,
    EpisodeStats,
    EvalPolicy,
    EvalSettings,
    Series,
    eval_episode,
    play_python_envs,
    random_policy,
    without_carry,
)
from rlrun.loops.evaluators import Episodes
from rlrun.runs.result import Match
from rlrun.spaces.entities import making_room
from rlrun.spaces.matching import matched
from rlrun.spaces.signature import Spaces

EARLIER = "earlier"

Turn = Callable[[Obs], Any]
"""`[env]`: where it is a player's turn, in a game that has not ended."""


class Player(Protocol):
    def __call__(self, envs: SyncVectorEnv, episodes: Sequence[Episode], turn: Turn) -> Act: ...


@dataclasses.dataclass(frozen=True, eq=False)
class AgentPlayer:
    agent: Agent
    deployed: Deployed
    step: int
    deterministic: bool

    def __call__(self, envs: SyncVectorEnv, episodes: Sequence[Episode], turn: Turn) -> Act:
        settings, seed = EvalSettings(1, 1, self.deterministic), np.uint32(episodes[0].seed)
        policy = EvalPolicy(settings, self.agent, self.deployed, seed, Step.at(self.step))
        act: Act = jax.device_put(policy).act
        return act


@dataclasses.dataclass(frozen=True, eq=False)
class FunctionPlayer:
    run: FunctionRun

    def __call__(self, envs: SyncVectorEnv, episodes: Sequence[Episode], turn: Turn) -> Act:
        if self.run.function == RANDOM:
            return without_carry(random_policy(envs.spaces, episodes))
        policies = [self.run.in_env(envs, env) for env in envs.adapters]

        def act(obs: Obs) -> Any:
            actions = np.tile(envs.spaces.blank_action(), (obs.count, 1))
            for env in np.flatnonzero(turn(obs)):
                actions[env] = policies[env](jax.tree.map(lambda x, n=env: x[n : n + 1], obs))[0]
            return actions

        return without_carry(act)


def is_function(name: str) -> bool:
    return name == RANDOM or (":" in name and "/" not in name and not os.path.exists(name))


def opponents_of(config: Config, spaces: Spaces, trusted: bool = False) -> dict[str, Player]:
    """Random play and the others of `eval.opponents`, but for the run's own earlier weights."""
    names = dict.fromkeys(name for name in (RANDOM, *config.eval.opponents) if name != EARLIER)
    return {name: _named(name, config, spaces, trusted) for name in names}


def _named(name: str, config: Config, spaces: Spaces, trusted: bool) -> Player:
    if is_function(name):
        if name != RANDOM:
            find_function(name)
        return FunctionPlayer(FunctionRun(name, config, spaces))
    saved = open_checkpoint(Path(name).expanduser(), "chosen", trusted, env=False)
    restored = restore_agent(saved, matched(saved.header.spaces, spaces, f"The agent of {name}"))
    return AgentPlayer(*restored, saved.header.step, saved.header.config["eval"]["deterministic"])


class Arena:
    """Plays in this process, where a function can get the game's own observations."""

    def __init__(
        self, config: Config, spaces: Spaces, heartbeat: Callable[[], None] = no_op
    ) -> None:
        self.config, self.spaces, self.heartbeat = config, spaces, heartbeat
        self.count = min(config.eval.num_envs, config.eval.episodes)
        self.random = FunctionPlayer(FunctionRun(RANDOM, config, spaces))
        self.envs: SyncVectorEnv | None = None

    def play(self, player: Player, episodes: Episodes) -> EpisodeStats:
        """Its `returns` are the player's own."""
        player = self.random if episodes.random_dims else player

        def attempt(spaces: Spaces) -> EpisodeStats:
            if spaces != self.spaces:
                self.close()
                self.spaces = spaces
            rounds = [self._round(player, episodes, each) for each in episodes.rounds(self.count)]
            return EpisodeStats.join(rounds, len(episodes.numbers))

        return making_room(self.spaces, attempt)

    def close(self) -> None:
        if self.envs:
            self.envs.close()
        self.envs = None

    def _round(self, player: Player, episodes: Episodes, numbers: range) -> EpisodeStats:
        config, players = self.config, self.spaces.players
        if self.envs is None:
            factory = gymnasium_factory(env := eval_env(config), env.manager != "jax")
            self.envs = SyncVectorEnv(factory, self.spaces, range(self.count))
        envs, seats = self.envs, np.array(numbers) % players
        # Each deal is played from every seat, so that its luck cancels out.
        starts = [eval_episode(config.seed, episodes.series, n // players) for n in numbers]
        draws = [eval_episode(config.seed, episodes.series, n) for n in numbers]

        def turn(is_own: bool) -> Turn:
            return lambda obs: (
                ((obs.player == seats) == is_own)
                & [each.current is not None for each in envs.adapters.values()]
            )

        own = player(envs, draws, turn(True))
        others = [each._replace(series=each.series + len(Series)) for each in draws]
        other = (episodes.opponent or self.random)(envs, others, turn(False))

        def act(carries: Any, obs: Obs, reward: Any, draw: Any) -> Any:
            pairs = zip((own, other), carries or (None, None), strict=True)
            actions, carries = zip(
                *(f(carry, obs, reward, draw) for f, carry in pairs), strict=True
            )
            return np.where((obs.player == seats)[:, None], *actions), carries

        wanted = range(self.count)[: episodes.numbers.stop - numbers.start]
        stats = play_python_envs(
            act, envs, starts, config.eval.max_steps, lambda _: self.heartbeat(), wanted
        )
        by_player = returns_by_player(stats, players)
        # Among equals, the mean of the seats has the same expectation and no luck in it.
        are_equals = player is self.random and episodes.opponent is None
        returns = by_player.mean(axis=0) if are_equals else by_player[seats, range(self.count)]
        return stats._replace(returns=np.float32(returns))


class GameEvaluator:
    def __init__(self, setups: Sequence[Setup], heartbeat: Callable[[], None]) -> None:
        self.setups = setups
        self.arenas = [
            Arena(each.config, (each.eval_env or each.agent).spaces, heartbeat) for each in setups
        ]

    def __call__(
        self, deployed: Sequence[Deployed], step: int, episodes: Episodes
    ) -> list[EpisodeStats]:
        return [
            arena.play(
                AgentPlayer(setup.agent, own, step, setup.config.eval.deterministic), episodes
            )
            for setup, arena, own in zip(self.setups, self.arenas, deployed, strict=True)
        ]

    def close(self) -> None:
        for arena in self.arenas:
            arena.close()


def returns_by_player(stats: EpisodeStats, players: int) -> Any:
    """`[player, episode]`."""
    return np.array([stats.sums(f"{info.PLAYER_RETURN}{n}") for n in range(players)])


def best_of_others(stats: EpisodeStats, players: int) -> Any:
    """Each episode's highest return in another seat than the player's. They must begin at 0."""
    by_player = returns_by_player(stats, players)
    is_other = np.arange(players)[:, None] != np.arange(by_player.shape[1]) % players
    return np.float32(
        by_player.max(axis=0, where=is_other, initial=-np.inf) if players > 1 else 0 * stats.returns
    )


def match_of(stats: EpisodeStats, players: int) -> Match:
    lead = stats.returns - best_of_others(stats, players)
    return Match(
        wins=np.mean(lead > 0).item(),
        draws=np.mean(lead == 0).item(),
        losses=np.mean(lead < 0).item(),
        mean=np.mean(stats.returns, dtype=float).item(),
        interval=confidence.of_mean(np.asarray(stats.returns, float)),
    )
