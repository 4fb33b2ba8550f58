"""The commands. Each imports its pipeline when it runs, so `--help` and `list` start at once."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rlrun.cli import completion
from rlrun.cli.console import Streams, reporting

if TYPE_CHECKING:
    from rlrun.pipelines.sweeps.grid import SweepResult

app = typer.Typer(
    help="Run reinforcement-learning experiments. Try: rlrun train env=cartpole algo=dqn seed=0",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        help="Such as env=cartpole, algo=dqn or learner.lr=3e-4.",
        show_default=False,
        autocompletion=completion.overrides,
    ),
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="A whole or partial config. Overrides apply on top of it."),
]
ConfigDirs = Annotated[
    list[Path] | None, typer.Option("--config-dir", help="A folder with more group files.")
]
PlayOverrides = Annotated[
    list[str] | None,
    typer.Argument(
        help="Such as env.manager=base or seed=1.",
        show_default=False,
        autocompletion=completion.overrides,
    ),
]
Which = Annotated[Literal["last", "best"], typer.Option(help="Which model plays.")]
Episodes = Annotated[int | None, typer.Option(help="By default the run's eval.episodes.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"rlrun {version('rlrun')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def train(
    overrides: Overrides = None,
    multirun: Annotated[
        bool, typer.Option("--multirun", "-m", help="Sweep over values such as seed=0,1,2.")
    ] = False,
    cfg: Annotated[
        Literal["job"] | None, typer.Option(help="Print the config, and do not train.")
    ] = None,
    config: ConfigFile = None,
    config_dir: ConfigDirs = None,
    quiet: Quiet = False,
) -> None:
    """Train an agent, or a sweep of them."""
    with reporting() as streams:
        from rlrun.cli import summary
        from rlrun.cli.display import Display
        from rlrun.pipelines.request import Request

        request = Request.of(overrides or [], config, config_dir or [])
        if cfg:
            streams.write(request.as_yaml(multirun))
        elif multirun:
            from rlrun.pipelines.sweeps import dispatch

            with Display(streams, quiet) as display:
                sweep = dispatch.start(request, display, display.announce)
            _close_sweep(streams, sweep)
        else:
            from rlrun.pipelines.train import train

            with Display(streams, quiet) as display:
                result = train(request, display)
            summary.show_run(streams, result, quiet)


@app.command()
def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run or a sweep.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            help="Such as train.steps=N, which extends a run.",
            show_default=False,
            autocompletion=completion.overrides,
        ),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Continue a run, or every unfinished run of a sweep, exactly where it stopped."""
    with reporting() as streams:
        from rlrun.cli import summary
        from rlrun.cli.display import Display
        from rlrun.runs.folder import holds_sweep

        if holds_sweep(folder):
            from rlrun.pipelines.sweeps import dispatch

            with Display(streams, quiet) as display:
                sweep = dispatch.resume(folder, overrides or [], display, display.announce)
            _close_sweep(streams, sweep)
        else:
            from rlrun.pipelines.resume import resume

            with Display(streams, quiet) as display:
                result = resume(folder, overrides or [], display)
            summary.show_run(streams, result, quiet or not display.runs)


@app.command("eval")
def evaluate(
    folder: Folder,
    overrides: PlayOverrides = None,
    checkpoint: Which = "last",
    episodes: Episodes = None,
    video: Annotated[
        Path | None, typer.Option(help="Also film an episode, as .gif or .mp4.")
    ] = None,
    as_json: AsJson = False,
    config_dir: ConfigDirs = None,
) -> None:
    """Evaluate a checkpoint."""
    with reporting() as streams:
        from rlrun.cli.display import number
        from rlrun.pipelines.evaluate import draw_policy, evaluate
        from rlrun.pipelines.player import open_player
        from rlrun.pipelines.video import check_video_path, film

        if video:
            check_video_path(video)
        player = open_player(
            folder, checkpoint, _with_episodes(overrides, episodes), config_dir or []
        )
        if video:
            film(player, video)
            streams.tell(f"Wrote {video}")
        played = evaluate(player)
        if as_json:
            streams.write(json.dumps(dataclasses.asdict(played)) + "\n")
        else:
            streams.say(
                f"Return {number(played.mean)} (standard deviation {number(played.std)}, from "
                f"{number(min(played.returns))} to {number(max(played.returns))}) over "
                f"{len(played.returns)} episodes, with the model of step {played.step:,}."
            )

            if policy := draw_policy(player):
                streams.say(f"\nGreedy policy:\n{policy}")


@app.command()
def collect(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="DATA", help="A new folder for the dataset.")],
    overrides: PlayOverrides = None,
    checkpoint: Which = "last",
    episodes: Episodes = None,
    config_dir: ConfigDirs = None,
) -> None:
    """Record a trained agent's episodes as a Minari dataset."""
    with reporting() as streams:
        from rlrun.cli.display import number
        from rlrun.pipelines.collect import collect
        from rlrun.pipelines.player import open_player

        player = open_player(
            folder, checkpoint, _with_episodes(overrides, episodes), config_dir or []
        )
        returns, lengths = collect(player, out)
        streams.say(
            f"Wrote {len(returns)} episodes ({sum(lengths):,} steps, mean return "
            f"{number(sum(returns) / len(returns))}) to {out}"
        )


@app.command()
def compare(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Runs, sweeps, or folders of them.")
    ],
    plot: Annotated[
        Path | None, typer.Option(help="Draw learning curves, as .png, .pdf or .svg.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Group runs that differ only in seed, and rank the groups."""
    if as_csv and as_json:
        raise typer.BadParameter("Choose one of --csv and --json.")
    with reporting() as streams:
        from rlrun.cli import comparison as formats
        from rlrun.pipelines.compare import compare

        comparison = compare(folders)
        if plot:
            from rlrun.pipelines.plot import plot as draw

            draw(comparison.groups, plot)
            streams.tell(f"Wrote {plot}")
        if as_csv or as_json:
            streams.write(formats.as_csv(comparison) if as_csv else formats.as_json(comparison))
            streams.tell(comparison.verdict)
        else:
            formats.show_table(streams, comparison)


@app.command()
def check(
    overrides: Overrides = None, config: ConfigFile = None, config_dir: ConfigDirs = None
) -> None:
    """Say whether a config and its env can train, without training."""
    with reporting() as streams:
        from rlrun.pipelines.check import check
        from rlrun.pipelines.request import Request

        for label, finding in check(Request.of(overrides or [], config, config_dir or [])).items():
            streams.say(f"{label:<14}{finding}")
        streams.say("OK: this config can train.", "bold green")


@app.command()
def conform(overrides: Overrides = None, config_dir: ConfigDirs = None) -> None:
    """Check that an algorithm learns a probe, repeats, resumes, sweeps, loads and lowers."""
    with reporting() as streams:
        from rlrun.cli.summary import show_conformance
        from rlrun.pipelines.conformance.lesson import Subject
        from rlrun.pipelines.conformance.suite import conform

        if not show_conformance(streams, conform(Subject(overrides or [], config_dir or []))):
            raise typer.Exit(1)


@app.command("list")
def list_options(
    group: Annotated[
        str | None,
        typer.Argument(
            help="By default all groups.", show_default=False, autocompletion=completion.groups
        ),
    ] = None,
    config_dir: ConfigDirs = None,
) -> None:
    """List the options of each config group."""
    with reporting() as streams:
        from rlrun.config import catalog

        for name, options in catalog.listing(group, config_dir or []).items():
            streams.say(name, "bold")
            for option, summary in options.items():
                streams.say(f"  {option:<{max(map(len, options))}}  {summary}")


def _with_episodes(overrides: list[str] | None, episodes: int | None) -> list[str]:
    return [*(overrides or []), *[f"eval.episodes={episodes}"] * (episodes is not None)]


def _close_sweep(streams: Streams, sweep: "SweepResult") -> None:
    from rlrun.cli import summary

    if not summary.show_sweep(streams, sweep):
        raise typer.Exit(1)
