"""`rlrun eval`: a policy's score, beside another's, in changed envs, or from logs alone."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import jax

from rlrun.assembly.build import Builder
from rlrun.assembly.envs import gymnasium_factory
from rlrun.config import overrides
from rlrun.config.overrides import Job
from rlrun.config.validate import eval_env
from rlrun.core.errors import UsageError
from rlrun.data import sources
from rlrun.data.recording import Recording
from rlrun.data.writing import write_trace
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.inference.evaluation import cut_notice, open_evaluator
from rlrun.inference.function_policy import FunctionRun
from rlrun.inference.loading import LoadedRun, restore_agent
from rlrun.inference.matches import (
    AgentPlayer,
    Arena,
    FunctionPlayer,
    Player,
    best_of_others,
    match_of,
    opponents_of,
)
from rlrun.inference.policies import PolicySource
from rlrun.inference.recording import Run, play_episode, record, with_room_for
from rlrun.inference.scores import Evaluation, comparison_of, evaluation_of
from rlrun.inference.video import check_video_path, record_video
from rlrun.loops.evaluation import EpisodeStats, Series, eval_episode
from rlrun.loops.evaluators import Episodes
from rlrun.loops.reports import raise_fault
from rlrun.runs.files import replacing
from rlrun.runs.result import Estimate
from rlrun.system import runtime
from rlrun.system.machine import usable_cores

log = logging.getLogger(__name__)

COMPARED_EPISODES = 100
"""The fewest that are played by default where policies or envs are compared."""

MOST_VARIATIONS = 1000


class Options(NamedTuple):
    against: Any = None
    vary: Sequence[overrides.Override] = ()
    trace: Path | None = None
    video: Path | None = None
    render: bool = False


def evaluate(source: PolicySource, job: Job, options: Options) -> tuple[Evaluation, Run]:
    """The env and the seed alone fix the episodes, whichever policy plays them."""
    if options.video:
        check_video_path(options.video)
    if options.trace and options.trace.suffix.lower() != ".csv":
        raise UsageError(f"A trace's name must end in .csv, which {options.trace} does not.")
    variations = _variations(options.vary)
    other = None if options.against is None else source.other(options.against)
    if other and source.path is None and "env" not in job:
        source = dataclasses.replace(source, path=other.path)  # A rule alone has no env.
    if other and (source.is_game or other.is_game):
        raise UsageError(
            "The agents' returns cancel out in this env, so a policy that plays itself earns the "
            "same however good it is. Compare eval/against_random, with rlrun compare."
        )
    least = COMPARED_EPISODES if other or variations else 0

    def load(job: Job) -> tuple[Run, Run | None]:
        run = _with_episodes(source.load(job), job, least)
        return run, other.load_beside(run, job) if other else None

    def score(run: Run, rival: Run | None, render: bool = False, trace: Any = None) -> Evaluation:
        if run.spaces.players:
            if render or trace:  # Those show it playing itself.
                play(run, render, trace)
            rivals = {other.name: rival} if other and rival else {}
            return _score_in_matches(run, rivals, source.trusted)
        stats = play(run, render, trace)
        found = evaluation_of(stats, run.config, run.step)
        if not (other and rival):
            return found
        against = comparison_of(stats, play(rival), other.name, run.config)
        return dataclasses.replace(found, against=against)

    # All are loaded first, so that a mistake in any of them shows at once.
    (run, rival), *varied = [load(job | changes) for changes in [{}, *variations]]
    if options.video:
        with_room_for(run, lambda run, path=options.video: record_video(run, path))  # type: ignore[misc]
    result = score(run, rival, options.render, options.trace)
    for changes, (each, its_rival) in zip(variations, varied, strict=True):
        result.vary.append(dataclasses.replace(score(each, its_rival), varied=changes))
    return result, run


def _score_in_matches(run: Run, rivals: dict[str, Run], trusted: bool) -> Evaluation:
    """A rival is met head to head, and takes the place of random play in the main figures."""
    config, players = run.config, run.spaces.players
    opponents = {name: _as_player(rival) for name, rival in rivals.items()}
    opponents |= opponents_of(config, run.spaces, trusted)
    episodes = Episodes(Series.REPORT, range(config.eval.episodes))
    with closing(Arena(config, run.spaces)) as arena:
        played = {
            name: arena.play(_as_player(run), episodes._replace(opponent=opponent))
            for name, opponent in opponents.items()
        }
    for name, stats in played.items():
        raise_fault(stats.faults, run.spaces, f"in a game against {name}")
    (name, stats), *_ = played.items()
    theirs = stats._replace(returns=best_of_others(stats, players), info={})
    return dataclasses.replace(
        evaluation_of(stats, config, run.step),
        opponents={name: match_of(each, players) for name, each in played.items()},
        against=comparison_of(stats._replace(info={}), theirs, name, config) if rivals else None,
    )


def _as_player(run: Run) -> Player:
    if isinstance(run, FunctionRun):
        return FunctionPlayer(run)
    return AgentPlayer(run.setup.agent, run.deployed, run.step, run.config.eval.deterministic)


def play(run: Run, render: bool = False, trace: Path | None = None) -> EpisodeStats:
    return with_room_for(run, lambda run: _play(run, render, trace))


def _play(run: Run, render: bool, trace: Path | None) -> EpisodeStats:
    count = run.config.eval.episodes
    if trace:
        recordings, played = zip(*record_episodes(run, count, render), strict=True)
        stats = EpisodeStats.join(played, count)
        trace.parent.mkdir(parents=True, exist_ok=True)
        with replacing(trace) as draft:
            write_trace(draft, run.spaces, recordings)
    elif isinstance(run, LoadedRun) and not render:
        stats = _play_agent(run)
    else:
        with closing(_single_env(run, render)) as envs:
            rounds = [play_episode(run, envs, number, lambda _: None) for number in range(count)]
        stats = EpisodeStats.join(rounds, count)
    raise_fault(stats.faults, run.spaces, "in the evaluation")
    if cut := int(stats.running.sum()):
        log.warning(cut_notice(cut, run.config.eval.max_steps))
    return stats


def record_episodes(
    run: Run, count: int, render: bool = False
) -> list[tuple[Recording, EpisodeStats]]:
    """The evaluation's first ones."""
    episodes = (eval_episode(run.config.seed, Series.REPORT, number) for number in range(count))
    with closing(_single_env(run, render)) as envs:
        return [record(run, envs, episode) for episode in episodes]


def estimate(source: PolicySource, job: Job, data: str, options: Options) -> Estimate:
    """No env is stepped. A function gets the observations of an env only if one is named."""
    from rlrun.inference import from_logs  # SciPy is slow to import.

    if given := [name for name, value in options._asdict().items() if value]:
        raise UsageError(f"--data plays no episodes, so it cannot go with --{given[0]}.")
    if "eval.episodes" in job:
        raise UsageError("--data uses the episodes of the logs. Drop --episodes.")
    saved = source.open(env="env" in job)
    config = source.config(saved, job)
    runtime.start(config.device, usable_cores())
    horizon = config.eval.max_steps if "eval.max_steps" in job else None
    if saved and source.function is None:
        agent, deployed = restore_agent(saved)
        return from_logs.of_agent(agent, deployed, saved.header.step, config, data, horizon)
    if "env" in job:
        spaces = Builder(usable_cores()).env(eval_env(config)).spaces
    elif saved:
        declared = saved.header.spaces
        spaces = declared.with_action(declared.unshaped().action, declared.masked)
    else:
        spaces = sources.spaces_of(data, vars(config.expert.columns))
    act = FunctionRun(source.function or "", config, spaces).actions_on
    knows_bounds = bool(saved) or "env" in job or not sources.is_table(data)
    return from_logs.estimate(act, spaces, config, data, horizon, clips=knows_bounds)


def _variations(vary: Sequence[overrides.Override]) -> list[Job]:
    for override in vary:
        if override.interval:
            raise UsageError(f"--vary needs the values of {override.key}, as in KEY=1,2,3.")
    variations = list(overrides.jobs(vary)) if vary else []
    if len(variations) > MOST_VARIATIONS:
        raise UsageError(f"--vary has {len(variations):,} rows. The limit is {MOST_VARIATIONS:,}.")
    return variations


def _with_episodes(run: Run, job: Job, least: int) -> Run:
    if "eval.episodes" in job:
        return run
    wanted = dataclasses.replace(run.config.eval, episodes=max(run.config.report_episodes, least))
    config = dataclasses.replace(run.config, eval=wanted)
    if isinstance(run, FunctionRun):
        return run._replace(config=config)
    return run._replace(setup=dataclasses.replace(run.setup, config=config))


def _play_agent(run: LoadedRun) -> EpisodeStats:
    devices = runtime.devices(run.config.device)
    episodes = Episodes(Series.REPORT, range(run.config.eval.episodes))
    with (
        jax.default_device(devices[0]),
        closing(open_evaluator([run.setup], devices, run.deployed, lambda: None)) as evaluator,
    ):
        return evaluator([run.deployed], run.step, episodes)[0]


def _single_env(run: Run, render: bool) -> SyncVectorEnv:
    env = eval_env(run.config)
    factory = gymnasium_factory(env, prefer_gymnasium=render or env.manager != "jax")
    return SyncVectorEnv(factory.live() if render else factory, run.spaces, range(1))
