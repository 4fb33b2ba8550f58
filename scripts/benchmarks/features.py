"""Trains memory, teams, hybrid actions and offline learning with defaults, beside controls."""

import re
import statistics
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks import tasks
from benchmarks.measure import RLRUN, header, row, run
from benchmarks.results import PAGE, each_seed, number, train_sweep

RUNS = Path("runs/features")
TABLE = re.compile(r"(?<=<!-- scripts/features -->\n).*?(?=<!-- end -->)", re.DOTALL)


class Task(NamedTuple):
    env: str
    trials: list[str]
    """The overrides of each row."""
    policy: str = ""
    """For offline learning: what `rlrun collect` records."""


def own(name: str, group: str = "gym") -> str:
    return f"env={group} env.id=benchmarks.tasks:{name}"


def with_and_without_memory(steps: int) -> list[str]:
    algos = ("onppo", "pqn", "dqn", "r2d2")
    memories = {
        algo: ["model.memory=gru" * (algo != "r2d2"), "model.memory=none"] for algo in algos
    }
    return [f"algo={algo} {key} train.steps={steps}" for algo in algos for key in memories[algo]]


OFFLINE = [f"algo={algo} train.steps=8000" for algo in ("bc", "iql", "rebrac")]
TASKS = {
    "recall": Task(own("Recall"), with_and_without_memory(30_000)),
    "shift": Task(
        own("Shift", "pettingzoo"),
        [f"algo={algo} train.steps=20000" for algo in ("ippo", "mappo", "idqn", "vdn", "qmix")],
    ),
    "dose": Task(own("Dose"), ["algo=onppo train.steps=50000", "algo=sac train.steps=5000"]),
    "cartpole_random": Task("env=cartpole", OFFLINE[:2], "random"),
    "pendulum_random": Task("env=pendulum", OFFLINE, "random"),
    "pendulum_mixed": Task("env=pendulum", OFFLINE, "benchmarks.tasks:sometimes_swings_up"),
    "fragments": Task(f"env=maze env.kwargs.layout=[{','.join(tasks.ROOMS)}]", OFFLINE[:2]),
}


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"By default all: {', '.join(TASKS)}.")
    ] = None,
) -> None:
    """The runs are kept in runs/features, and only the missing ones are trained."""
    if unknown := set(names or ()) - TASKS.keys():
        raise typer.BadParameter(f"There is no task {', '.join(unknown)}.")
    RUNS.mkdir(parents=True, exist_ok=True)
    rows = [cells(name, trial) for name in names or TASKS for trial in TASKS[name].trials]
    table = "\n".join([header("task", "arguments", "median", "each seed"), *rows])
    if not names:
        PAGE.write_text(TABLE.sub(lambda _: f"\n{table}\n\n", PAGE.read_text("utf-8")), "utf-8")


def cells(name: str, trial: str) -> str:
    arguments = [*TASKS[name].env.split(), *trial.split(), *data_of(name), "seed=0,1,2,3,4"]
    folder = RUNS / name / re.sub(r"\W+", "_", trial)
    scores = train_sweep(["preset=none", *arguments], folder).scores
    median, each = number(statistics.median(scores)), each_seed(map(number, scores))
    line = row(f"`{name}`", f"`{' '.join(trial.split())}`", f"**{median}**", each)
    print(line, flush=True)
    return line


def data_of(name: str) -> list[str]:
    task, path = TASKS[name], RUNS / f"{name}-v0"
    if name == "fragments":
        tasks.write_fragments(path := RUNS / "fragments.csv")
    elif not task.policy:
        return []
    elif not path.exists():
        line = f"collect --policy {task.policy} {task.env} --episodes 200 --out {path}"
        print(run([RLRUN, *line.split()]).output, flush=True)
    return [f"expert.data_path={path}"]


if __name__ == "__main__":
    typer.run(main)
