"""Trains with nothing set but the env, the algorithm and the steps, and writes the table."""

import json
import math
import re
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, NamedTuple

import gymnasium as gym
import psutil
import typer

from benchmarks.measure import RLRUN, header, row, run
from benchmarks.peers import SB3, python_of
from benchmarks.playing import BEGAN, mean_return
from benchmarks.problems import PROBLEMS
from rlrun.core.text import number
from rlrun.loops.evaluation import Series, eval_episode

RUNS, PAGE = Path("runs/defaults"), Path("docs/results.md")
TABLES = re.compile(r"(?<=<!-- scripts/defaults -->\n).*?(?=<!-- end -->)", re.DOTALL)
STEPS = {"dqn": 100_000, "ppo": 300_000, "sac": 20_000}
MORE_STEPS = {"mddqn": 100_000, "pqn": 300_000, "a2c": 300_000, "td3": 20_000}
EPISODES = {"greenhouse": 5, "queues": 30, "offers": 2000, "pricing": 2000, "frozenlake": 2000}
"""Where not 100."""


class Trial(NamedTuple):
    library: str
    problem: str
    algo: str
    seed: int

    @property
    def file(self) -> Path:
        return RUNS / f"{self.library}_{self.problem}_{self.algo}_{self.seed}.json"

    @property
    def eval_seeds(self) -> list[int]:
        """Those of the episodes on which rlrun evaluates such a run while it trains."""
        return episode_seeds(self.seed, Series.TRAINING, 10)

    @property
    def is_possible(self) -> bool:
        actions = PROBLEMS[self.problem].make().action_space
        if isinstance(actions, gym.spaces.Box):
            return self.algo in ("ppo", "a2c", "sac", "td3")
        if isinstance(actions, gym.spaces.Discrete):  # Where mddqn is dqn.
            return self.algo in ("dqn", "pqn", "ppo", "a2c")
        return self.algo not in ("sac", "td3") and (self.library, self.algo) != (SB3, "dqn")


def main(
    problems: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None,
    algos: Annotated[str, typer.Option(help="Separated by commas.")] = "dqn,ppo,sac",
    seeds: int = 3,
    peer_seeds: Annotated[int, typer.Option(help=f"Of {SB3}, which this installs.")] = 1,
    jobs: Annotated[int, typer.Option(help="Runs side by side.")] = psutil.cpu_count(),
) -> None:
    """Scores are kept in runs/defaults, and only the missing ones are trained."""
    if unknown := {*(problems or ()), *algos.split(",")} - {*PROBLEMS, *STEPS, *MORE_STEPS}:
        raise typer.BadParameter(f"There is no problem or algorithm {', '.join(unknown)}.")
    RUNS.mkdir(parents=True, exist_ok=True)
    trials = [
        Trial(library, problem, algo, seed)
        for library, count in (("rlrun", seeds), (SB3, peer_seeds))
        for seed in range(count)  # Outermost, so that later seeds find their programs compiled.
        for problem in problems or PROBLEMS
        for algo in algos.split(",")
        if library == "rlrun" or algo in STEPS
    ]
    if peer_seeds:
        python_of(SB3)
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(train, [t for t in trials if t.is_possible and not t.file.exists()]))
    PAGE.write_text(TABLES.sub(lambda _: tables(), PAGE.read_text("utf-8")), "utf-8")


def env_arguments(problem: str) -> list[str]:
    return ["env=gym", "env.id=benchmarks.problems:make", f"+env.kwargs.name={problem}"]


def episode_seeds(seed: int, series: Series, count: int) -> list[int]:
    return [eval_episode(seed, series, number).seed for number in range(count)]


def train(trial: Trial) -> None:
    """Scores it on the episodes of the bounds, which takes much of the luck out of comparing."""
    steps, episodes = (STEPS | MORE_STEPS)[trial.algo], EPISODES.get(trial.problem, 100)
    began = {BEGAN: str(time.time())}
    if trial.library == SB3:
        driver = Path(__file__).with_name("drivers") / "sb3_defaults.py"
        seeds = [trial.eval_seeds, episode_seeds(0, Series.REPORT, episodes)]
        arguments = [trial.problem, trial.algo, steps, trial.seed, json.dumps(seeds)]
        result = json.loads(run([python_of(SB3), driver, *arguments], began).output)
    else:
        shutil.rmtree(folder := trial.file.with_suffix(""), ignore_errors=True)
        line = (
            f"algo={trial.algo} train.steps={steps} seed={trial.seed} run_dir={folder} threads=1 "
            "callbacks=[benchmarks.playing:log_seconds] --quiet"
        )
        run([RLRUN, "train", *env_arguments(trial.problem), *line.split()], began)
        rows = list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))
        columns = ([row[key] for row in rows if key in row] for key in ("seconds", "eval/return"))
        result = {"curve": list(zip(*columns, strict=True))}
        line = f"eval {folder} --json --episodes {episodes} seed=0"
        result["eval_return"] = json.loads(run([RLRUN, *line.split()]).output)["mean"]
    trial.file.write_text(json.dumps(result))
    print(*trial, number(result["eval_return"]), file=sys.stderr)


def seconds_to_90(trial: Trial) -> float:
    """Until an evaluation is within a tenth of the way of the rule's return on its episodes."""
    random, reference = bounds(trial.problem)
    own = rule = PROBLEMS[trial.problem].reference
    if callable(rule):
        own = mean_return(trial.problem, lambda batch: map(rule, batch), trial.eval_seeds)
    goal = (own if callable(rule) else reference) - 0.1 * (reference - random)
    curve = json.loads(trial.file.read_text())["curve"]
    return next((seconds for seconds, score in curve if score >= goal), math.inf)


def bounds(name: str) -> list[float]:
    """The returns of random play and of the reference."""
    problem, file = PROBLEMS[name], RUNS / f"{name}.json"
    if problem.original:
        return [problem.reward_scale * bound for bound in bounds(problem.original)]

    def score(policy: str) -> float:
        episodes = EPISODES.get(name, 100)
        line = f"eval --json --policy {policy} --episodes {episodes}"
        return json.loads(run([RLRUN, *line.split(), *env_arguments(name)]).output)["mean"]

    if not file.exists():
        reference = problem.reference
        if callable(reference):
            reference = score(f"{reference.__module__}:{reference.__qualname__}")
        file.write_text(json.dumps([score("random"), reference]))
    return json.loads(file.read_text())


def shares(library: str, problem: str, algo: str) -> str:
    """The median share of the way from random play to the reference, and each seed's."""
    files = sorted(RUNS.glob(f"{library}_{problem}_{algo}_*.json"))
    if not files:
        return ""
    random, reference = bounds(problem)
    returns = (json.loads(file.read_text())["eval_return"] for file in files)
    found = [100 * (each - random) / (reference - random) for each in returns]
    each = f" ({', '.join(str(round(share)) for share in found)})" * (len(found) > 1)
    return f"**{round(statistics.median(found))}**{each}".replace("-", "−")


def times(problem: str, algo: str) -> str:
    """The median time to 90% for rlrun, and for its peer."""

    def median(library: str) -> str:
        files = RUNS.glob(f"{library}_{problem}_{algo}_*.json")
        trials = [Trial(library, problem, algo, int(f.stem.rpartition("_")[2])) for f in files]
        if not trials:
            return ""
        seconds = statistics.median(map(seconds_to_90, trials))
        return "never" if math.isinf(seconds) else f"{seconds:.1f} s"

    return " against ".join(filter(None, map(median, ("rlrun", SB3))))


def tables() -> str:
    def peer(name: str) -> str:
        return ", ".join(f"{algo} {share}" for algo in STEPS if (share := shares(SB3, name, algo)))

    def table(names: list[str]) -> str:
        rows = [
            row(
                f"`{name}`",
                *(number(bound).replace("-", "−") for bound in bounds(name)),
                *ours,
                peer(name),
            )
            for name in names
            if any(ours := [shares("rlrun", name, algo) for algo in STEPS])
        ]
        return "\n".join([header("problem", "random", "reference", *STEPS, SB3), *rows])

    tuned, held_out = ([n for n, p in PROBLEMS.items() if p.held_out is h] for h in (False, True))
    others = {name: [shares("rlrun", name, algo) for algo in MORE_STEPS] for name in PROBLEMS}
    rows = [row(f"`{name}`", *cells) for name, cells in others.items() if any(cells)]
    parts = [
        *("### Problems that the defaults were chosen on", table(tuned)),
        *("### Problems that were kept out of that", table(held_out)),
    ]
    timed = {name: [times(name, algo) for algo in STEPS] for name in (*tuned, *held_out)}
    timed_rows = [row(f"`{name}`", *cells) for name, cells in timed.items() if any(cells)]
    parts += ["### The time to 90%", "\n".join([header("problem", *STEPS), *timed_rows])]
    if rows:
        parts += ["### The other algorithms", "\n".join([header("problem", *MORE_STEPS), *rows])]
    return "\n" + "\n\n".join(parts) + "\n\n"


if __name__ == "__main__":
    typer.run(main)
