"""Measures what docs/performance.md and docs/results.md report. Run it on an idle machine."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import psutil
import typer

app = typer.Typer(help=__doc__, no_args_is_help=True, add_completion=False)

# These settings fix an amount of work. They are not good hyperparameters.
FIXED = "preset=none eval.every=0 eval.episodes=10 checkpoint.every=0"
WORKLOADS = {
    "dqn": f"env=cartpole algo=dqn {FIXED} env.num_envs=4 train.steps=200000 train.warmup=1000 "
    "model.hidden=[64,64] buffer.capacity=100000 buffer.batch_size=64 learner.n_step=1 "
    "learner.double=false learner.tau=1 learner.target_every=500",
    "ppo": f"env=cartpole algo=onppo {FIXED} env.num_envs=16 train.steps=524288 train.rollout=128 "
    "model.hidden=[64,64] learner.epochs=4 learner.minibatches=4",
    "sac": f"env=pendulum algo=sac {FIXED} env.num_envs=1 train.steps=10000 train.warmup=1000 "
    "model.hidden=[256,256] buffer.capacity=100000 buffer.batch_size=256 learner.lr=1e-3",
}


class Measured(NamedTuple):
    seconds: float
    peak_gb: float
    """Of the command and all its workers together."""
    results: list[dict]


def rlrun(line: str, folder: Path, cache: Path | None = None) -> Measured:
    environ = os.environ | ({"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {})
    command = [sys.executable, "-m", "rlrun", *shlex.split(line), "--quiet"]
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=environ, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
            process.wait(0.1)
        except psutil.Error:
            continue
    seconds = time.perf_counter() - began
    results = [json.loads(path.read_text()) for path in sorted(folder.glob("**/result.json"))]
    if not results or any(result["status"] != "finished" for result in results):
        sys.exit(f"Did not finish: rlrun {line}")
    return Measured(seconds, peak / 1e9, results)


def train(line: str, cache: Path | None = None) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        return rlrun(f"train {line} run_dir={folder}", Path(folder), cache)


@app.command()
def speed(only: Annotated[str, typer.Option(help="The start of the names to run.")] = "") -> None:
    """Each workload with an empty compilation cache, and then again with another seed."""
    dqn = WORKLOADS["dqn"]
    variants = {
        "dqn, 20 times the buffer": f"{dqn} buffer.capacity=2e6",
        "dqn, on Gymnasium's CartPole": f"{dqn} env.manager=base",
    }
    print("| workload | first command | second command | training |\n| --- | --- | --- | --- |")
    for name, line in (WORKLOADS | variants).items():
        if not name.startswith(only):
            continue
        with tempfile.TemporaryDirectory() as cache:
            first, second = (train(f"{line} seed={seed}", Path(cache)) for seed in range(2))
        figures = (first.seconds, second.seconds, second.results[0]["train_s"])
        print(f"| {name} | " + " | ".join(f"{s:.1f} s" for s in figures) + " |", flush=True)


@app.command()
def sweep(seeds: int = 16) -> None:
    """Seeds of the dqn workload as one sweep and as separate commands, with a warm cache."""
    train(f"{WORKLOADS['dqn']} train.steps=2000")
    together = train(f"-m {WORKLOADS['dqn']} seed=range({seeds})").seconds
    apart = sum(train(f"{WORKLOADS['dqn']} seed={seed}").seconds for seed in range(seeds))
    print(f"One sweep: {together:.1f} s. Commands: {apart:.1f} s. Ratio: {apart / together:.1f}.")


@app.command()
def many_runs() -> None:
    """The memory of a sweep of 100 short runs, and of 1,000."""
    for runs in (100, 1000):
        short = "train.steps=1200 buffer.capacity=2000 log.every=0"
        measured = train(f"-m {WORKLOADS['dqn']} {short} seed=range({runs})")
        print(
            f"{runs} runs: {measured.seconds:.0f} s, at most {measured.peak_gb:.2f} GB", flush=True
        )


@app.command()
def atari_memory(steps: int = 2000) -> None:
    """A replay of a million Pong steps, saved and resumed. It takes all its memory at the start."""
    line = (
        f"env=pong env.manager=base buffer.capacity=1e6 buffer.batch_size=32 train.steps={steps} "
        f"train.warmup={steps - 200} checkpoint.every={steps - 100} "
        "eval.episodes=1 eval.max_steps=50"
    )
    with tempfile.TemporaryDirectory() as folder:
        for command in (
            f"train {line} run_dir={folder}",
            f"resume {folder} train.steps={steps + 100}",
        ):
            measured = rlrun(command, Path(folder))
            size = Path(folder, "checkpoints", "last.safetensors").stat().st_size / 1e9
            print(
                f"{command.split()[0]}: at most {measured.peak_gb:.2f} GB; checkpoint {size:.2f} GB"
            )


@app.command()
def priorities() -> None:
    """Drawing 64 leaves of a sum tree and updating them, by capacity."""
    os.environ["PJRT_NPROC"] = "1"
    import jax

    from rlrun.ops import sum_tree

    def draw_and_update(tree, shares):
        return sum_tree.put(tree, sum_tree.find(tree, shares), shares + 0.1), None

    repeat = jax.jit(lambda tree, shares: jax.lax.scan(draw_and_update, tree, shares)[0])
    shares = jax.random.uniform(jax.random.key(0), (5000, 64))
    for capacity in (10**3, 10**4, 10**5, 10**6):
        tree = repeat(
            sum_tree.put(sum_tree.empty(capacity), jax.numpy.arange(capacity), 1.0), shares
        )
        jax.block_until_ready(tree)
        began = time.perf_counter()
        jax.block_until_ready(repeat(tree, shares))
        print(f"{capacity:>9,}: {(time.perf_counter() - began) / len(shares) * 1e6:.0f} µs")


@app.command()
def returns(
    lines: Annotated[list[str], typer.Argument(help="Such as 'env=cartpole algo=c51'.")],
    seeds: str = "range(5)",
) -> None:
    """The final model's return over 100 episodes, for each seed."""
    for line in lines:
        final_only = "eval.every=0 eval.episodes=100 checkpoint.every=0 log.tensorboard=false"
        results = train(f"-m {final_only} {line} seed={seeds}").results
        scores = sorted(result["eval_return"] for result in results)
        seconds = statistics.median(result["train_s"] for result in results)
        listed = ", ".join(f"{score:.4g}" for score in scores)
        cells = (
            f"{results[0]['steps']:,} | {seconds:.0f} s | "
            f"{statistics.median(scores):.4g} | {listed}"
        )
        print(f"| `{line}` | {cells} |", flush=True)


if __name__ == "__main__":
    app()
