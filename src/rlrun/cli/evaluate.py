"""`rlrun eval` and `rlrun collect`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from rlrun.cli import completion
from rlrun.cli.console import reporting
from rlrun.cli.options import AsJson, ConfigDirs, Trust

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")]
EvalOverrides = Annotated[
    list[str] | None,
    typer.Argument(
        help="Such as env.manager=base or seed=1.",
        show_default=False,
        autocompletion=completion.overrides,
    ),
]
Which = Annotated[Literal["last", "best"], typer.Option(help="Which checkpoint to use.")]
Episodes = Annotated[int | None, typer.Option(help="By default the run's eval.episodes.")]


def evaluate(
    folder: Folder,
    overrides: EvalOverrides = None,
    checkpoint: Which = "last",
    episodes: Episodes = None,
    video: Annotated[
        Path | None, typer.Option(help="Also record a video of an episode, as .gif or .mp4.")
    ] = None,
    as_json: AsJson = False,
    config_dir: ConfigDirs = None,
    trust: Trust = False,
) -> None:
    """Evaluate a checkpoint."""
    with reporting() as streams:
        from rlrun.cli.display import number
        from rlrun.inference.evaluation import draw_policy
        from rlrun.inference.loading import load_run
        from rlrun.inference.video import check_video_path, record_video
        from rlrun.pipelines.evaluate import evaluate

        if video:
            check_video_path(video)
        run = load_run(
            folder, checkpoint, _with_episodes(overrides, episodes), config_dir or [], trust
        )
        if video:
            record_video(run, video)
            streams.tell(f"Wrote {video}")
        result = evaluate(run)
        if as_json:
            streams.write(json.dumps(dataclasses.asdict(result)) + "\n")
        else:
            streams.say(
                f"Return {number(result.mean)} (standard deviation {number(result.std)}, from "
                f"{number(min(result.returns))} to {number(max(result.returns))}) over "
                f"{len(result.returns)} episodes, with the model of step {result.step:,}."
            )

            if policy := draw_policy(run):
                streams.say(f"\nGreedy policy:\n{policy}")


def collect(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="DATA", help="A new folder for the dataset.")],
    overrides: EvalOverrides = None,
    checkpoint: Which = "last",
    episodes: Episodes = None,
    config_dir: ConfigDirs = None,
    trust: Trust = False,
) -> None:
    """Record a trained agent's episodes as a Minari dataset."""
    with reporting() as streams:
        from rlrun.cli.display import number
        from rlrun.inference.loading import load_run
        from rlrun.pipelines.collect import collect

        run = load_run(
            folder, checkpoint, _with_episodes(overrides, episodes), config_dir or [], trust
        )
        collected = collect(run, out)
        returns, lengths = collected.returns, collected.lengths
        streams.say(
            f"Wrote {len(returns)} episodes ({sum(lengths):,} steps, mean return "
            f"{number(sum(returns) / len(returns))}) to {out}"
        )


def _with_episodes(overrides: list[str] | None, episodes: int | None) -> list[str]:
    return [*(overrides or []), *[f"eval.episodes={episodes}"] * (episodes is not None)]
