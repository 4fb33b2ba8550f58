"""Measures what docs/performance.md reports. Run it on an idle machine."""

import typer

from benchmarks import costs, simulators
from benchmarks.floors import floors
from benchmarks.peers import peers

app = typer.Typer(help=__doc__, no_args_is_help=True, add_completion=False)
for command in (
    *(peers, floors, costs.sweep, costs.start_up, costs.scaling, costs.overhead),
    *(costs.many_runs, costs.atari_memory, costs.buffers, costs.smax),
    *(simulators.uneven, simulators.on_ray),
):
    app.command()(command)
app(prog_name="scripts/benchmark")
