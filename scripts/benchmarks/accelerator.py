"""The conformance checks, one run and large sweeps on an accelerator."""

import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.measure import RLRUN, WORKLOADS, header, row
from rlrun.config import catalog


def main(
    device: str,
    seeds: Annotated[str, typer.Option(help="The sizes of the sweeps.")] = "1,256,2048",
    conform: Annotated[bool, typer.Option(help="Check every algorithm first.")] = True,
    changes: Annotated[str, typer.Option(help="Overrides of both workloads.")] = "",
) -> None:
    """A sweep of 2,048 DQN seeds writes 10 GB into the temporary folder."""
    if subprocess.run([RLRUN, "check", f"device={device}"]).returncode:
        sys.exit(2)
    failed = [algo for algo in catalog.options("algo") if conform and not conforms(algo, device)]
    labels = ("compiling", "training", "in all", "steps/s, all seeds", "peak device memory")
    print(header("workload", "seeds", *labels))
    for name in ("dqn", "ppo"):
        for count in map(int, seeds.split(",")):
            line = f"{WORKLOADS[name]} {changes} device={device} seed=range({count})"
            # A process each, since a device's peak never falls.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                print(row(name, count, *pool.submit(sweep, line, count).result()), flush=True)
    if failed:
        sys.exit(f"Did not conform: {', '.join(failed)}")


def conforms(algo: str, device: str) -> bool:
    print(f"algo={algo}", flush=True)
    return not subprocess.run([RLRUN, "conform", f"algo={algo}", f"device={device}"]).returncode


def sweep(line: str, width: int) -> list[str]:
    """What a sweep's worker does, but in this process, where the device's counters can be read."""
    from rlrun.config import overrides
    from rlrun.config.request import Request
    from rlrun.sweeps.batch import BatchRunner
    from rlrun.sweeps.plan import plan_sweep
    from rlrun.system import process, runtime
    from rlrun.system.signals import StopRequest
    from rlrun.training.preflight import Preflight
    from rlrun.training.progress import ignore_progress

    with process.tuning_allowed():
        runtime.prepare()
    began, request = time.perf_counter(), Request.of(shlex.split(line))
    jobs = list(overrides.jobs(request.overrides))
    plan = plan_sweep(request, jobs, width, Preflight())
    with tempfile.TemporaryDirectory() as name:
        folder, run = Path(name), BatchRunner(None, ignore_progress, StopRequest())
        plan.make_missing_runs(folder)
        for batch in plan.batches:
            run([folder / plan.runs[number].folder for number in batch])
        seconds = time.perf_counter() - began
        results = [run.result_or_failure() for run in plan.run_folders(folder)]
    if errors := [result.error for result in results if result.status != "finished"]:
        raise RuntimeError(f"{len(errors)} runs failed. The first: {errors[0]}")
    firsts = [results[batch[0]] for batch in plan.batches]
    compile_s, train_s = sum(r.compile_s for r in firsts), sum(r.train_s for r in firsts)
    counters = [device.memory_stats() or {} for device in runtime.devices(jobs[0]["device"])]
    peak = sum(counter.get("peak_bytes_in_use", 0) for counter in counters)
    return [
        *(f"{s:.1f} s" for s in (compile_s, train_s, seconds)),
        f"{sum(result.steps for result in results) / train_s:,.0f}",
        f"{peak / 1e9:.2f} GB" if peak else "not reported",
    ]


if __name__ == "__main__":
    typer.run(main)
