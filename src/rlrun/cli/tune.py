"""`rlrun tune`, and `rlrun resume` on its folder."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlrun.cli.console import Streams, clock, command, reporting
from rlrun.cli.options import ConfigDirs, ConfigFile, Overrides, Quiet
from rlrun.core.errors import UsageError
from rlrun.core.text import number
from rlrun.system.importing import require_extra
from rlrun.system.process import lasting_imports

if TYPE_CHECKING:
    from rlrun.tuning.record import Tuning, Verdict
    from rlrun.tuning.tuner import Report

UNITS = {"d": 86_400, "h": 3600, "m": 60, "min": 60, "s": 1}
DURATION = r"(\d+(?:\.\d+)?)\s*(d|h|min|m|s)\s*"


def tune(
    overrides: Overrides = None,
    budget: Annotated[str, typer.Option(help="How long it takes, as in 90s, 5m or 1h30m.")] = "5m",
    config: ConfigFile = None,
    config_dir: ConfigDirs = None,
    quiet: Quiet = False,
) -> None:
    """Search for the best agent that a time budget allows. What you set stays as it is."""
    began = time.monotonic()
    with reporting(quiet) as streams:
        budget_s = seconds_of(budget)
        require_extra("optuna", "rlrun tune")
        with lasting_imports():
            from rlrun.config.request import Request
            from rlrun.tuning import tuner

        request = Request.of(overrides or [], config, config_dir or [])
        if request.hydra or any(override.is_sweep for override in request.overrides):
            raise UsageError(
                "rlrun tune has its own search spaces, and runs on this machine. For ranges or a "
                "launcher of your own, use rlrun train --multirun."
            )
        _watch(streams, quiet, lambda report: tuner.tune(request, budget_s, began, report))


def resume(streams: Streams, home: Path, overrides: list[str], quiet: bool, trust: bool) -> None:
    began = time.monotonic()
    if overrides:
        raise UsageError("A resumed tuning takes no overrides. Its runs can be resumed one by one.")
    require_extra("optuna", "rlrun tune")
    from rlrun.tuning import tuner

    _watch(streams, quiet, lambda report: tuner.resume(home, trust, began, report))


def seconds_of(duration: str) -> float:
    written = duration.strip().lower()
    seconds = sum(float(count) * UNITS[unit] for count, unit in re.findall(DURATION, written))
    if not (seconds and re.fullmatch(f"(?:{DURATION})+", written)):
        raise UsageError(f"--budget needs a time with its unit, such as 5m, not '{duration}'.")
    return seconds


def _watch(streams: Streams, quiet: bool, work: Callable[[Report], tuple[Path, Tuning]]) -> None:
    started: list[Path] = []

    def report(home: Path, tuning: Tuning, number: int | None) -> None:
        started.append(home)
        if quiet:
            return
        if number is None:
            algos = ", ".join(recipe.settings["algo"] for recipe in tuning.recipes)
            left = clock(tuning.budget_s - tuning.spent_s)
            streams.tell(f"Tuning {algos} in {home}, for another {left}", "bold")
        else:
            streams.tell(f"{clock(tuning.spent_s)}  {_trial_line(tuning, number)}")

    try:
        _show_outcome(streams, *work(report))
    except KeyboardInterrupt:
        if started:
            streams.tell("The tuning was interrupted. To spend the rest of its budget:", "yellow")
            streams.tell(f"  {command('resume', started[0])}", "bold")
        raise


def _trial_line(tuning: Tuning, index: int) -> str:
    trial = tuning.trials[index]
    params = (f"{key.removeprefix('learner.')} {x:g}" for key, x in trial.candidate.params)
    words = [tuning.recipes[trial.candidate.recipe].settings["algo"], *params]
    words += ["on a fresh seed"] if trial.repeat else []
    outcome = {"finished": number(trial.score), "pruned": "stopped early"}.get(trial.status)
    outcome = outcome or f"failed. {trial.error}"
    outcome += "" if trial.keeps_limits else ", but over a limit"
    return f"trial {index} ({', '.join(words)}): {outcome}"


def _show_outcome(streams: Streams, home: Path, tuning: Tuning) -> None:
    from rlrun.cli import summary
    from rlrun.runs.folder import RunFolder
    from rlrun.tuning.record import DEFAULTS
    from rlrun.tuning.space import Space

    assert tuning.best is not None
    best, folder = tuning.trials[tuning.best], tuning.folder_of(home, tuning.best)
    ended = [trial for trial in tuning.trials if trial.status != "cut"]
    settings = len({trial.candidate for trial in ended})
    streams.say(f"Tried {settings} settings in {len(ended)} runs, in {clock(tuning.spent_s)}.")
    if best.candidate == DEFAULTS:
        streams.say("Nothing that was tried beats the defaults.", "bold")
    else:
        streams.say(verdict_line(tuning.verdict(best.candidate)), "bold")
    summary.show_run(streams, RunFolder.existing(folder).read_result(), quiet=True)
    job = {text.partition("=")[0].lstrip("+"): text for text in tuning.overrides}
    job |= {text.partition("=")[0]: text for text in Space(tuning).overrides(best)}
    streams.say("\nTo repeat that run:", "dim")
    streams.say(f"  {command('train', *tuning.options, *job.values())}")


def verdict_line(verdict: Verdict) -> str:
    if not (verdict.winner and verdict.defaults):
        return (
            "Whether the winner beats the defaults is not known, since they have not both "
            "finished a run on a fresh seed."
        )
    ours, theirs = (f"{number(statistics.fmean(each))} (of {len(each)})" for each in verdict)
    means = f"On fresh seeds its runs average {ours}, and theirs {theirs}"
    if (interval := verdict.interval) and interval[0] > 0:
        gain = f"{number(interval[0])} to {number(interval[1])}"
        return f"The winner beats the defaults. {means}: a gain of {gain}, with 95% confidence."
    return f"The winner does not clearly beat the defaults. {means}, which may be luck."
