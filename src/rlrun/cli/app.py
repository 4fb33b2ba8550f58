"""The `rlrun` command. Each subcommand imports its pipeline when it runs, so `--help` is quick."""

from typing import Annotated

import typer

from rlrun.cli import check, compare, evaluate, listing, runs, train, tune

app = typer.Typer(
    help="Run reinforcement-learning experiments. Try: rlrun train env=cartpole algo=dqn seed=0",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train.train)
app.command()(tune.tune)
app.command()(train.resume)
app.command("eval")(evaluate.evaluate)
app.command()(evaluate.report)
app.command()(evaluate.collect)
app.command()(evaluate.export)
app.command()(runs.runs)
app.command()(compare.compare)
app.command()(check.check)
app.command()(check.conform)
app.command("list")(listing.list_options)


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
