"""`rlrun eval`, `rlrun report`, `rlrun collect` and `rlrun export`."""

import dataclasses
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rlrun.cli import completion
from rlrun.cli.console import reporting
from rlrun.cli.options import AsJson, ConfigDirs, Trust

if TYPE_CHECKING:
    from rlrun.config.overrides import Job
    from rlrun.inference.policies import PolicySource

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
Which = Annotated[Literal["chosen", "last", "best"], typer.Option(help="Which model to use.")]
Episodes = Annotated[
    int | None, typer.Option(help="By default the run's own, and at least 100 for a comparison.")
]
Against = Annotated[
    str | None,
    typer.Option(
        metavar="OTHER", help="A run, random or module:function, which plays the same episodes."
    ),
]
Vary = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=A,B", help="Also evaluate at these values. Several make a grid."),
]


def evaluate(
    folder: Folder = None,
    overrides: EvalOverrides = None,
    policy: Policy = None,
    checkpoint: Which = "chosen",
    episodes: Episodes = None,
    against: Against = None,
    vary: Vary = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each step to a .csv file.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="Estimate the return from these logs, with no env.")
    ] = None,
    video: Annotated[
        Path | None, typer.Option(help="Also record a video of an episode, as .gif or .mp4.")
    ] = None,
    render: Annotated[bool, typer.Option("--render", help="Show the env as it is played.")] = False,
    as_json: AsJson = False,
    config_dir: ConfigDirs = None,
    trust: Trust = False,
) -> None:
    """Evaluate a trained agent or a function, alone or against another."""
    with reporting() as streams:
        from rlrun.cli import scores
        from rlrun.config.overrides import parse
        from rlrun.pipelines.evaluate import Options, estimate, evaluate

        source, job = _source(folder, overrides, policy, checkpoint, episodes, config_dir, trust)
        options = Options(against, parse(vary or []), trace, video, render)
        if data is not None:
            estimated = estimate(source, job, data, options)
            found, lines = dataclasses.asdict(estimated), scores.estimate_lines(estimated)
        else:
            result, run = evaluate(source, job, options)
            found, lines = dataclasses.asdict(result), scores.evaluation_lines(result, run)
        for written in filter(None, (video, trace)):
            streams.tell(f"Wrote {written}")
        if as_json:
            streams.write(json.dumps(found) + "\n")
        else:
            streams.say("\n".join(lines))


def report(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The folder of a run.")],
    overrides: EvalOverrides = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default report.html in the run's folder."),
    ] = None,
    against: Against = "random",
    vary: Vary = None,
    checkpoint: Which = "chosen",
    episodes: Episodes = None,
    config_dir: ConfigDirs = None,
    trust: Trust = False,
) -> None:
    """Write one HTML page on a run, for a reader who does not know RL."""
    with reporting() as streams:
        from rlrun.config.overrides import parse
        from rlrun.pipelines.evaluate import Options
        from rlrun.pipelines.report import report

        source, job = _source(folder, overrides, None, checkpoint, episodes, config_dir, trust)
        out = out or Path(folder, "report.html")
        streams.say(report(source, job, Options(against, parse(vary or [])), out).verdict, "bold")
        streams.say(f"Wrote {out}")


def collect(
    out: Annotated[
        Path, typer.Option(metavar="DATA", help="A new folder, or a .csv, .tsv or .parquet file.")
    ],
    folder: Folder = None,
    overrides: EvalOverrides = None,
    policy: Policy = None,
    checkpoint: Which = "chosen",
    episodes: Episodes = None,
    config_dir: ConfigDirs = None,
    trust: Trust = False,
) -> None:
    """Record the episodes of a trained agent, or of a function, as a Minari dataset or a table."""
    with reporting() as streams:
        from rlrun.core.text import number
        from rlrun.pipelines.collect import collect

        source, job = _source(folder, overrides, policy, checkpoint, episodes, config_dir, trust)
        collected = collect(source.load(job), out)
        returns, lengths = collected.returns, collected.lengths
        streams.say(
            f"Wrote {len(returns)} episodes ({sum(lengths):,} steps, mean return "
            f"{number(sum(returns) / len(returns))}) to {out}"
        )


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")],
    checkpoint: Which = "chosen",
    trust: Trust = False,
) -> None:
    """Write a trained agent as an ONNX file, from the env's observation to its action."""
    with reporting() as streams:
        from rlrun.pipelines.export import export

        ports = export(folder, out, checkpoint, trust)
        streams.say(f"Wrote {out}, which acts as the agent does in onnxruntime.", "bold")
        for kind, each in ports.items():
            streams.say(f"  {kind}: {'; '.join(each)}")


def _source(
    folder: str | None,
    overrides: list[str] | None,
    policy: str | None,
    checkpoint: str,
    episodes: int | None,
    config_dirs: list[Path] | None,
    trust: bool,
) -> tuple["PolicySource", "Job"]:
    from rlrun.config.overrides import parse, single_job
    from rlrun.inference.policies import PolicySource

    texts = [*(overrides or []), *([f"eval.episodes={episodes}"] if episodes is not None else [])]
    if policy and folder and "=" in folder and not os.path.exists(folder):
        texts, folder = [folder, *texts], None
    source = PolicySource(
        Path(folder) if folder else None, policy, checkpoint, config_dirs or [], trust
    )
    return source, single_job(parse(texts, config_dirs or []))
