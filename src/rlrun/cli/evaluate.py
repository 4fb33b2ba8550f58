"""`rlrun eval`, `rlrun collect` and `rlrun export`."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rlrun.cli import completion
from rlrun.cli.console import reporting
from rlrun.cli.options import AsJson, ConfigDirs, Trust
from rlrun.core.errors import UsageError

if TYPE_CHECKING:
    from rlrun.inference.recording import Run

Folder = Annotated[
    str | None,
    typer.Argument(metavar="DIR", help="The folder of a run. With --policy it can be left out."),
]
Policy = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="In place of a trained agent: random, or module:function."),
]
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
    folder: Folder = None,
    overrides: EvalOverrides = None,
    policy: Policy = None,
    checkpoint: Which = "last",
    episodes: Episodes = None,
    video: Annotated[
        Path | None, typer.Option(help="Also record a video of an episode, as .gif or .mp4.")
    ] = None,
    render: Annotated[bool, typer.Option("--render", help="Show the env as it is played.")] = False,
    as_json: AsJson = False,
    config_dir: ConfigDirs = None,
    trust: Trust = False,
) -> None:
    """Evaluate a checkpoint, or a function."""
    with reporting() as streams:
        from rlrun.core.text import number
        from rlrun.inference.evaluation import draw_policy
        from rlrun.inference.loading import LoadedRun
        from rlrun.inference.video import check_video_path, record_video
        from rlrun.pipelines.evaluate import evaluate

        if video:
            check_video_path(video)
        run = _load(folder, overrides, policy, checkpoint, episodes, config_dir, trust)
        if video:
            record_video(run, video)
            streams.tell(f"Wrote {video}")
        result = evaluate(run, render)
        if as_json:
            streams.write(json.dumps(dataclasses.asdict(result)) + "\n")
        else:
            player = f"the policy {policy}" if policy else f"the model of step {result.step:,}"
            streams.say(
                f"Return {number(result.mean)} (standard deviation {number(result.std)}, from "
                f"{number(min(result.returns))} to {number(max(result.returns))}) over "
                f"{len(result.returns)} episodes, with {player}."
            )
            if result.success_rate is not None:
                streams.say(f"Success rate {result.success_rate:.1%}.")
            for key, last in result.info.items():
                total = number(result.info_sum[key])
                streams.say(f"  {key}: {number(last)} at an episode's end, {total} summed over it")
            if isinstance(run, LoadedRun) and (picture := draw_policy(run)):
                streams.say(f"\nGreedy policy:\n{picture}")


def collect(
    out: Annotated[
        Path, typer.Option(metavar="DATA", help="A new folder, or a .csv, .tsv or .parquet file.")
    ],
    folder: Folder = None,
    overrides: EvalOverrides = None,
    policy: Policy = None,
    checkpoint: Which = "last",
    episodes: Episodes = None,
    config_dir: ConfigDirs = None,
    trust: Trust = False,
) -> None:
    """Record the episodes of a trained agent, or of a function, as a Minari dataset or a table."""
    with reporting() as streams:
        from rlrun.core.text import number
        from rlrun.pipelines.collect import collect

        run = _load(folder, overrides, policy, checkpoint, episodes, config_dir, trust)
        collected = collect(run, out)
        returns, lengths = collected.returns, collected.lengths
        streams.say(
            f"Wrote {len(returns)} episodes ({sum(lengths):,} steps, mean return "
            f"{number(sum(returns) / len(returns))}) to {out}"
        )


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")],
    checkpoint: Which = "last",
    trust: Trust = False,
) -> None:
    """Write a trained agent as an ONNX file, from the env's observation to its action."""
    with reporting() as streams:
        from rlrun.pipelines.export import export

        ports = export(folder, out, checkpoint, trust)
        streams.say(f"Wrote {out}, which acts as the agent does in onnxruntime.", "bold")
        for kind, each in ports.items():
            streams.say(f"  {kind}: {'; '.join(each)}")


def _load(
    folder: str | None,
    overrides: list[str] | None,
    policy: str | None,
    checkpoint: str,
    episodes: int | None,
    config_dirs: list[Path] | None,
    trust: bool,
) -> "Run":
    from rlrun.inference.loading import load_function, load_run

    texts = [*(overrides or []), *([f"eval.episodes={episodes}"] if episodes is not None else [])]
    if policy:
        arguments = [folder, *texts] if folder else texts
        return load_function(policy, arguments, checkpoint, config_dirs or [], trust)
    if not folder:
        raise UsageError("Name the folder of a run, or a policy with --policy.")
    return load_run(Path(folder), checkpoint, texts, config_dirs or [], trust)
