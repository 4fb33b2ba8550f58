"""Trains under `limits` with default settings, and checks each model that is handed over."""

import re
import statistics
from pathlib import Path
from typing import Annotated

import typer

import rlrun
from benchmarks.budgets import PROBLEMS, Problem
from benchmarks.measure import RLRUN, header, row, run
from benchmarks.results import PAGE

RUNS = Path("runs/limits")
TABLE = re.compile(r"(?<=<!-- scripts/limits -->\n).*?(?=<!-- end -->)", re.DOTALL)
STEPS = {"ppo": 300_000, "dqn": 100_000, "sac": 20_000}
SEEDS, EPISODES = 10, 10_000


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"By default all: {', '.join(PROBLEMS)}.")
    ] = None,
    algo: Annotated[list[str] | None, typer.Option(help="By default all that fit.")] = None,
    first_seed: int = 0,
    runs: Path = RUNS,
) -> None:
    """The runs are kept, and only the missing ones are trained."""
    if unknown := set(names or ()) - PROBLEMS.keys():
        raise typer.BadParameter(f"There is no problem {', '.join(unknown)}.")
    rows = [
        cells(name, each, first_seed, runs / f"{name}_{each}_{first_seed}")
        for name in names or PROBLEMS
        for each in PROBLEMS[name].algos
        if not algo or each in algo
    ]
    labels = ("problem", "algo", "good seeds", "cost", "return", "`limit_not_met`")
    table = "\n".join([header(*labels), *rows])
    if not (names or algo or first_seed):
        PAGE.write_text(TABLE.sub(lambda _: f"\n{table}\n\n", PAGE.read_text("utf-8")), "utf-8")


def cells(name: str, algo: str, first_seed: int, folder: Path) -> str:
    problem = PROBLEMS[name]
    if not folder.exists():
        line = (
            f"train -m --quiet env=gym env.manager=jax env._target_=benchmarks.budgets:"
            f"{problem.env.__name__} algo={algo} train.steps={STEPS[algo]} run_dir={folder} "
            f"seed=range({first_seed},{first_seed + SEEDS})"
        )
        run([RLRUN, *line.split(), *(f"limits.{k}={v}" for k, v in problem.limits.items())])
    results = sorted(folder.glob("*/result.json"))
    costs, returns = zip(*(shares(problem, file.parent) for file in results), strict=True)
    good = sum(cost <= 102 and earned >= 90 for cost, earned in zip(costs, returns, strict=True))
    warned = sum("limit_not_met" in file.read_text("utf-8") for file in results)
    line = row(f"`{name}`", f"`{algo}`", f"**{good}**", spread(costs), spread(returns), warned)
    print(line, flush=True)
    return line


def shares(problem: Problem, folder: Path) -> tuple[float, float]:
    """The cost as a percentage of its limit, and the return as one of the best."""
    found = rlrun.evaluate(folder, ["seed=1000"], episodes=EPISODES)
    cost = max(found.info_sum[key] / limit for key, limit in problem.limits.items())
    return 100 * cost, 100 * found.mean / problem.best


def spread(values: tuple[float, ...]) -> str:
    return f"{statistics.median(values):.0f} ({min(values):.0f} to {max(values):.0f})"


if __name__ == "__main__":
    typer.run(main)
