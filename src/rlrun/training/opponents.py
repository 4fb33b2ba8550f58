"""A game's progress, by matches against fixed opponents and against the run's other weights."""

from collections.abc import Mapping

import numpy as np

from rlrun.actor import Deployed
from rlrun.inference.function_policy import RANDOM
from rlrun.inference.matches import EARLIER, AgentPlayer, Player, match_of
from rlrun.loops.evaluation import EpisodeStats, Series
from rlrun.loops.evaluators import Episodes, Play
from rlrun.loops.reports import raise_fault
from rlrun.runs.evidence import Returns
from rlrun.runs.result import Match
from rlrun.training.choosing import CLEAR
from rlrun.training.run import TrainingRun


def matches(run: TrainingRun, play: Play, episodes: Episodes) -> dict[str, Match]:
    """Empty but for a turn-based game."""
    opponents = dict(run.opponents)
    if run.earlier is not None:
        opponents[EARLIER] = _as_opponent(run, run.earlier)
    players = run.setup.agent.spaces.players
    played = _play_each(run, play, episodes, opponents)
    return {name: match_of(stats, players) for name, stats in played.items()}


def metrics(found: Mapping[str, Match]) -> dict[str, float]:
    return {
        f"eval/against/{name}/{figure}": match[key]  # type: ignore[literal-required]
        for name, match in found.items()
        for key, figure in {
            "wins": "wins",
            "draws": "draws",
            "losses": "losses",
            "mean": "return",
        }.items()
    }


def score(found: Mapping[str, Match]) -> float:
    """What `best` goes by. The earlier weights are no yardstick, since they change."""
    return float(np.mean([match["mean"] for name, match in found.items() if name != EARLIER]))


def choose(run: TrainingRun, models: Mapping[str, Deployed], plays: Mapping[str, Play]) -> str:
    """Each is judged by its worst match, against the opponents and the other candidates.

    Exploiting a weak opponent is no sign of sound play, so only a clear lead counts.
    """
    episodes, worst = Episodes(Series.CHOICE, range(run.config.eval.choice_episodes)), {}
    for name in models if len(models) > 1 else ():
        rivals = {
            f"the {x} weights": _as_opponent(run, own) for x, own in models.items() if x != name
        }
        played = _play_each(run, plays[name], episodes, run.opponents | rivals).values()
        worst[name] = min((Returns.of(stats.returns) for stats in played), key=lambda x: x.mean)
    usual = "average" if "average" in models else "last"
    better = [name for name in worst if worst[name].beats(worst[usual], CLEAR)]
    return max(better, key=lambda name: worst[name].mean, default=usual)


def _as_opponent(run: TrainingRun, weights: Deployed) -> Player:
    """It explores, since two greedy players would repeat one game."""
    return AgentPlayer(run.setup.agent, weights, run.step, deterministic=False)


def _play_each(
    run: TrainingRun, play: Play, episodes: Episodes, opponents: Mapping[str, Player]
) -> dict[str, EpisodeStats]:
    found = {}
    for name, opponent in opponents.items():
        found[name] = play(episodes._replace(opponent=None if name == RANDOM else opponent))
        raise_fault(found[name].faults, run.setup.agent.spaces, f"in a game against {name}")
    return found
