"""What a command prints when its training or checking is over."""

from __future__ import annotations

import itertools
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import plotille

from rlrun.cli.console import Streams, argument, command
from rlrun.cli.scores import estimate_lines, info_line, limit_lines, match_lines
from rlrun.config import yaml_files
from rlrun.config.evaluated_env import evaluated_env
from rlrun.core.errors import NotExportable, RunError
from rlrun.core.info import LAST, SUM
from rlrun.core.text import number
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import curve, read_metrics
from rlrun.runs.result import Result

if TYPE_CHECKING:
    from rlrun.conformance.suite import Case
    from rlrun.sweeps.grid import SweepResult

CURVE_HEIGHT = 8

MOST_INFO_KEYS = 8

CHOSEN = {"average": "an average of the recent weights", "best": "the best weights seen"}


def show_run(streams: Streams, result: Result, quiet: bool) -> None:
    folder = result.run_dir
    if not quiet:
        steps, returns = curve(read_metrics(RunFolder(folder).metrics_file), "train/return")
        if len(steps) > 1 and streams.out.encoding.startswith("utf"):
            streams.say("\nTraining return", "dim")
            streams.say(draw_curve(steps, returns, min(streams.out.width, 72)) + "\n", "cyan")
    streams.say(
        f"Finished {result.steps:,} steps in {result.wall_s:.1f} s "
        f"({result.train_s:.1f} s training, "
        f"{result.compile_s:.1f} s compiling) on {result.device}."
    )
    streams.say(_of_sides(result) if result.sides else _of_evaluation(result), "bold")
    for line in _details(result):
        streams.say(f"  {line}")
    for warning in result.warnings:
        streams.say(f"Warning: {warning['message']}", "yellow")
    streams.say(f"Run folder: {folder}", "bold")
    if not quiet:
        _show_next(streams, list(_next_after_run(result)))


def _next_after_run(result: Result) -> Iterator[str]:
    folder = RunFolder(result.run_dir)
    config = yaml_files.read(folder.config_file)
    if evaluated_env(config["env"], config["eval"]["env"])["name"] != "none":
        yield command("eval", folder.path, "--episodes", 100)
    if not result.warnings:  # More seeds would not mend what a warning is about.
        seeds = ",".join(str((config["seed"] + step) % 2**32) for step in range(1, 5))
        yield command("train", "--config", folder.config_file, "-m", f"seed={seeds}")
    if (folder.path / "tensorboard").is_dir():
        board = "tensorboard"
        if not shutil.which(board):  # As when rlrun's virtual environment is not activated.
            board = str(Path(sys.executable).with_name(board))
        yield shlex.join([board, "--logdir", argument(folder.path)])


def _of_evaluation(result: Result) -> str:
    if result.estimate:
        return "".join(estimate_lines(result.estimate))
    scores = number(result.eval_return)
    if not result.eval_metrics:
        scores += f" (best {number(result.best_eval_return)})"
    if result.random_return is not None:
        scores += f", against {number(result.random_return)} for random play"
    return f"Evaluation return: {'none' if result.eval_return is None else scores}"


def _details(result: Result) -> Iterator[str]:
    yield from match_lines(result.opponents)
    if result.env_restarts:
        yield f"Workers that died or hung, and were replaced: {result.env_restarts:,}."
    if result.estimate and result.estimate.supported:
        yield "The agent has learnt from these logs, which flatters it. eval --data takes others."
    if result.chosen in CHOSEN:
        last = number(result.last_eval_return)
        yield f"Chosen: {CHOSEN[result.chosen]}. The last weights earn {last}."
    figures = {name.removeprefix("eval/"): x for name, x in result.eval_metrics.items()}
    if "success_rate" in figures:
        yield f"Success rate {figures['success_rate']:.1%}."
    keys = [name.removeprefix(LAST) for name in figures if name.startswith(LAST)]
    for key in keys[:MOST_INFO_KEYS]:
        yield info_line(key, figures[LAST + key], figures[SUM + key])
    if len(keys) > MOST_INFO_KEYS:
        yield f"result.json has {len(keys) - MOST_INFO_KEYS} more figures from the env's info."
    yield from limit_lines(result.limits)


def _of_sides(result: Result) -> str:
    lines = [
        f"  {name}: {number(side['against_random'])}, "
        f"against {number(side['random_return'])} for random play"
        for name, side in result.sides.items()
    ]
    heading = (
        f"Evaluation return: {number(result.eval_return)}, as the agents' returns cancel out. "
        "Each one's, while the others play at random:"
    )
    return "\n".join([heading, *lines])


def show_sweep(streams: Streams, sweep: SweepResult) -> bool:
    """Returns whether every run finished."""
    unfinished = [result for result in sweep.results if result.status != "finished"]
    for result in unfinished:
        streams.tell(
            f"{result.run_dir} {'failed: ' + result.error if result.error else 'did not finish.'}",
            "red",
        )
    streams.say(f"{len(sweep.results) - len(unfinished)} of {len(sweep.results)} runs finished.")
    for code in dict.fromkeys(w["code"] for result in sweep.results for w in result.warnings):
        found = [(r, w) for r in sweep.results for w in r.warnings if w["code"] == code]
        others = f" and {len(found) - 1} more" if len(found) > 1 else ""
        first, warning = found[0]
        streams.say(f"Warning for {first.run_dir.name}{others}: {warning['message']}", "yellow")
    streams.say(f"Sweep folder: {sweep.folder}", "bold")
    commands = []
    if any(each.status == "finished" and each.eval_return is not None for each in sweep.results):
        commands.append(command("compare", sweep.folder, "--plot", sweep.folder / "curves.png"))
    if sweep.best_config:
        streams.say(f"Best trial's config: {sweep.best_config}", "bold")
        commands.append(command("train", "--config", sweep.best_config))
    _show_next(streams, commands + ([command("resume", sweep.folder)] if unfinished else []))
    return not unfinished and bool(sweep.results)


def show_conformance(
    streams: Streams, outcomes: Iterable[tuple[Case, RunError | NotExportable | None]]
) -> bool:
    """Returns whether every check passed."""
    passed, shown_errors = [], set[str]()
    for case, error in outcomes:
        if isinstance(error, NotExportable):  # A part may train well, and still not be for ONNX.
            streams.say(f"skipped {case}: {error}", "yellow")
            continue
        passed.append(error is None)
        if error and error.trace and str(error) not in shown_errors:
            shown_errors.add(str(error))
            streams.tell(error.trace, "dim")
        streams.say(
            f"FAILED  {case}: {error}" if error else f"ok      {case}", "red" if error else ""
        )
    streams.say(f"{sum(passed)} of {len(passed)} checks passed.", "bold")
    return all(passed)


def draw_curve(steps: Sequence[int], values: Sequence[float], width: int) -> str:
    low, high = min(values), max(values)
    labels = [number(high), *[""] * (CURVE_HEIGHT - 2), number(low)]
    margin = max(map(len, labels))
    columns = max(width - margin - 2, 10)
    canvas = plotille.Canvas(columns, CURVE_HEIGHT)
    # The canvas runs from 0 to 1, where its last dot is one short of 1. A cell is 2 by 4 dots.
    right, top = 1 - 1 / (2 * columns), 1 - 1 / (4 * CURVE_HEIGHT)
    points = [
        (right * x / steps[-1], top * (y - low) / (high - low or 1))
        for x, y in zip(steps, values, strict=True)
    ]
    for start, end in itertools.pairwise(points):
        canvas.line(*start, *end)
    rows = [
        f"{label:>{margin}} │{row}"
        for label, row in zip(labels, canvas.plot().splitlines(), strict=True)
    ]
    return "\n".join(
        [
            *rows,
            f"{'':{margin}} └{'─' * columns}",
            f"{'':{margin}}  0{f'{steps[-1]:,} steps':>{columns - 1}}",
        ]
    )


def _show_next(streams: Streams, commands: Sequence[str]) -> None:
    if commands:
        streams.say("\nNext:", "dim")
    for line in commands:
        streams.say(f"  {line}")
