"""The workloads, and how a process is measured."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[2]
RLRUN = Path(sys.executable).with_name("rlrun")

# These settings fix an amount of work. They are not good hyperparameters.
BARE = "eval.every=0 eval.episodes=10 checkpoint.every=0"
PLAIN = (
    "preset=none env.normalize_obs=false model.layer_norm=false learner.normalize_value=false "
    "learner.gamma=0.99"
)
WORK = {
    "dqn": "env=cartpole algo=dqn model.dueling=false learner.lr_decay_steps=null "
    "env.num_envs=4 train.steps=200000 train.warmup=1000 "
    "model.hidden=[64,64] buffer.capacity=100000 buffer.batch_size=64 learner.n_step=1 "
    f"learner.double=false learner.tau=1 learner.target_every=500 {PLAIN}",
    "ppo": "env=cartpole algo=onppo env.num_envs=16 train.steps=524288 train.rollout=128 "
    f"model.hidden=[64,64] learner.epochs=4 learner.minibatches=4 {PLAIN}",
    "sac": "env=pendulum algo=sac env.num_envs=1 train.steps=10000 train.warmup=1000 "
    "model.hidden=[256,256] buffer.capacity=100000 buffer.batch_size=256 learner.lr=1e-3 "
    f"learner.initial_alpha=1 {PLAIN}",
    "pong": "env=pong algo=dqn train.steps=2400 train.warmup=400 buffer.capacity=10000 "
    "eval.max_steps=1",
}
WORK |= {f"Gymnasium {name}": f"{WORK[name]} env.manager=base" for name in ("dqn", "ppo")}
WORK["recurrent ppo"] = (
    f"{WORK['Gymnasium ppo']} train.steps=131072 model.memory=lstm model.memory_size=64 "
    "buffer.sequence_length=null"
)
SMALL = f"env=pendulum env.manager=base model.hidden=[64,64] model.activation=relu {PLAIN}"
WORK["small ppo"] = (
    f"{SMALL} algo=onppo env.num_envs=4 train.steps=303104 train.rollout=1024 learner.epochs=2 "
    "learner.minibatches=16 learner.gamma=0.9 learner.lr=1e-3"
)
WORK["small sac"] = (
    f"{SMALL} algo=sac env.num_envs=1 train.steps=10000 train.warmup=100 buffer.capacity=10000 "
    "buffer.batch_size=100 learner.lr=1e-3 learner.initial_alpha=1"
)
WORKLOADS = {name: f"{line} {BARE}" for name, line in WORK.items()}


class Measured(NamedTuple):
    seconds: float
    """Of the whole process."""
    train_s: float = 0
    peak_gb: float = 0
    """Of the process and its workers together, if it was watched."""
    output: str = ""


def run(
    command: Sequence[object], environ: Mapping[str, str] = {}, watch: bool = False
) -> Measured:
    """Watching the memory takes a little time, so a timing does without."""
    # Whatever this shell says, Python keeps its bytecode and JAX its usual settings.
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONDONT", "JAX_", "XLA_"))}
    began, sizes = time.perf_counter(), [0]
    process = psutil.Popen(
        list(map(str, command)), env=kept | dict(environ), stdout=subprocess.PIPE, text=True
    )
    if watch:
        threading.Thread(target=_watch, args=(process, sizes), daemon=True).start()
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"Failed: {shlex.join(map(str, command))}\n{output}")
    return Measured(time.perf_counter() - began, peak_gb=max(sizes) / 1e9, output=output)


def rlrun(line: str, folder: Path, cache: Path | None = None, watch: bool = False) -> Measured:
    environ = {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    measured = run([RLRUN, *shlex.split(line), "--quiet"], environ, watch)
    results = [json.loads(path.read_text()) for path in folder.glob("**/result.json")]
    return measured._replace(train_s=max(result["train_s"] for result in results))


def train(line: str, cache: Path | None = None, watch: bool = False) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        return rlrun(f"train {line} run_dir={shlex.quote(folder)}", Path(folder), cache, watch)


def median(runs: Iterable[Measured]) -> Measured:
    """Of each figure by itself."""
    seconds, train_s, peak_gb, _ = (sorted(figure) for figure in zip(*runs, strict=True))
    return Measured(*(figure[len(figure) // 2] for figure in (seconds, train_s, peak_gb)))


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*labels: str) -> str:
    return f"{row(*labels)}\n{row(*['---'] * len(labels))}"


def _watch(process: psutil.Popen, sizes: list[int]) -> None:
    while process.returncode is None:
        with contextlib.suppress(psutil.Error):  # A process has just ended.
            sizes.append(sum(p.memory_info().rss for p in [process, *process.children(True)]))
        time.sleep(0.1)
