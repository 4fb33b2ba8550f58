"""A sweep's plan: every job checked, named and put in a batch before any of them starts."""

import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rlrun.assembly import checks, resources, trust
from rlrun.assembly.build import Setup
from rlrun.config import stored, yaml_files
from rlrun.config.compose import compose
from rlrun.config.overrides import Job, as_text
from rlrun.config.request import Request
from rlrun.core.errors import RunError, UsageError, warn_once
from rlrun.envs.python.manager import PythonEnv
from rlrun.runs import files, provenance
from rlrun.runs.folder import SWEEP_FILE, RunFolder, folder_name
from rlrun.system import machine, runtime
from rlrun.system.machine import usable_cores
from rlrun.training.auto import AutoSettings, Settings
from rlrun.training.preflight import Preflight, program_of

MAX_RUNS_PER_DEVICE = 2048

CPU_WIDTH = 8
"""Runs per batch on a CPU core. More gain nothing, and fewer barely repay the compile time."""

MEMORY_FRACTION = 1 / 3
"""The fraction of free memory that a batch's states may fill. Saving and restoring copy them."""


class PlannedRun(msgspec.Struct):
    folder: Annotated[str, msgspec.Meta(pattern=r"\A[^./\x00][^/\x00]*\Z")]
    """One name, so that it cannot lead out of the sweep's folder."""
    overrides: list[str]
    config: str
    """The text of its config.yaml."""
    stored_overrides: dict[str, Any] | None = None
    """For its provenance.json."""
    settled: dict[str, Any] = {}
    """The overrides that have followed from its env."""


class SweepPlan(msgspec.Struct):
    """The content of sweep.json. A resumed sweep keeps its batches, and so its exact results."""

    format_version: int
    options: list[str]
    hydra: dict[str, Any]
    device: str
    devices: int
    threads: int | None
    """None if the jobs run on other machines, which decide that."""
    runs: list[PlannedRun]
    batches: list[list[int]]
    has_made_runs: bool = False

    def __post_init__(self) -> None:
        if sorted(itertools.chain(*self.batches)) != list(range(len(self.runs))):
            raise ValueError("each run must be in one batch")

    def run_folders(self, folder: Path) -> list[RunFolder]:
        return [RunFolder(folder / run.folder) for run in self.runs]

    def settled(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs that it was planned from, with what has followed from their envs."""
        return [job | run.settled for job, run in zip(jobs, self.runs, strict=True)]

    @staticmethod
    def read(folder: Path) -> "SweepPlan":
        return files.read_struct(folder / SWEEP_FILE, SweepPlan)

    def write(self, folder: Path) -> None:
        files.write_json(folder / SWEEP_FILE, msgspec.to_builtins(self))

    def make_missing_runs(self, folder: Path) -> None:
        """Make the runs' folders, unless they have all existed once."""
        folders = self.run_folders(folder)
        if self.has_made_runs or any(each.metrics_file.exists() for each in folders):
            return
        shared = provenance.describe([], None, self.device, self.threads)
        for run, run_folder in zip(self.runs, folders, strict=True):
            if not run_folder.config_file.exists():
                command = provenance.command(["train", *self.options, *run.overrides])
                run_folder.fill(
                    run.config, shared | {"command": command, "overrides": run.stored_overrides}
                )
        self.has_made_runs = True
        self.write(folder)


def is_in_a_batch(path: Path) -> bool:
    """Whether a run is one of several that its sweep trains under one `vmap`."""
    path = path.resolve()
    with contextlib.suppress(UsageError):
        plan = SweepPlan.read(path.parent)
        batched = (plan.runs[run] for batch in plan.batches if len(batch) > 1 for run in batch)
        return any(run.folder == path.name for run in batched)
    return False


def plan_sweep(
    request: Request,
    jobs: Sequence[Job],
    width: int | None,
    preflight: Preflight,
    runs_here: bool = True,
    settles: bool = True,
) -> SweepPlan:
    """`width` is the most runs in one batch, or None. `settles` lets settings follow the env."""
    auto_settings = AutoSettings(preflight, runs_here)
    varying = [key for key in jobs[0] if any(job[key] != jobs[0][key] for job in jobs)]
    if per_process := [key for key in varying if key in ("threads", "device")]:
        raise UsageError(f"All jobs of a sweep must have the same {per_process[0]}.")
    runs: list[PlannedRun] = []
    groups: dict[Any, list[int]] = defaultdict(list)
    examples: dict[Any, Setup] = {}
    most_threads = 1
    for index, job in enumerate(jobs):
        label = ",".join(as_text(key, job[key]) for key in varying)
        try:
            settled = auto_settings(job, request.sources) if settles else Settings({}, [])
            job = job | settled.values
            for notice in settled.notices:
                warn_once(notice)
            config = compose(job | {"run_dir": None}, request.sources)
            setup, devices, threads = preflight(config, runs_here=runs_here)
        except UsageError as error:
            raise UsageError(f"In the job {label}: {error}" if label else str(error)) from None
        except RunError as error:
            # The env's own code raised. That fails this job when it starts, and no other.
            config, group = compose(job, request.sources), (index, str(error))
            devices = runtime.devices(config.device if runs_here else "auto")
            trust.remember(config.to_dict())
        else:
            config, group = setup.config, _batch_key(setup)
            most_threads = max(most_threads, threads)
            examples.setdefault(group, setup)
        groups[group].append(index)
        name = folder_name(f"{index:0{len(str(len(jobs) - 1))}}_{label or config.exp_name}")
        texts = [as_text(key, value) for key, value in job.items() if key != "run_dir"]
        chosen = stored.overrides_to_store(job, request.sources)
        text = yaml_files.dump(config.to_dict())
        runs.append(PlannedRun(name, texts, text, chosen, settled.values))
    widths = {
        group: _width(setup, len(groups[group]), devices, width)
        for group, setup in examples.items()
    }
    batches = [
        batch
        for group, indices in groups.items()
        for batch in _split(indices, widths.get(group, 1))
    ]
    # The processes that run in parallel share the cores.
    threads = min(most_threads, max(usable_cores() // len(batches), 1))
    where: tuple[str, int, int | None] = (runtime.describe(devices[0]), len(devices), threads)
    where = where if runs_here else (config.device, config.devices, None)
    return SweepPlan(
        files.FORMAT_VERSION, list(request.options), dict(request.hydra), *where, runs, batches
    )


def _batch_key(setup: Setup) -> Any:
    """Runs share a batch if they share a program, a length and a way of evaluating."""
    wanted = setup.config.eval
    return (
        program_of(setup),
        bool(setup.config.limits) and (setup.config.lagrangian.episodes, wanted.random_play),
        wanted.episodes,
        wanted.max_steps,
        wanted.deterministic,
        setup.config.total_steps,
        setup.config.deterministic,
    )


def _width(setup: Setup, runs: int, devices: Sequence[Any], wanted: int | None) -> int:
    if isinstance(setup.env, PythonEnv) or isinstance(setup.eval_env, PythonEnv):
        return 1
    if setup.config.devices > 1:  # The devices share one run, so they cannot share out runs.
        return 1
    if setup.env is None and wanted is None:  # Each run of a batch would hold the data.
        return 1
    processes = 1
    if wanted is None and runtime.is_cpu(devices[0]) and len(devices) == 1:
        processes = usable_cores()
        rounds = runs // (CPU_WIDTH * processes)
        if not (rounds and resources.gains_from_vmap(setup)):
            return 1
        wanted = math.ceil(runs / (rounds * processes))  # So that no core idles in the last round.
    free_bytes = min(machine.free_memory(devices[0]) * len(devices), machine.free_host_memory())
    size = checks.size_of((checks.state_shapes(setup.agent), setup.agent))
    fitting = int(MEMORY_FRACTION * free_bytes / processes / size)
    return max(1, min(fitting, wanted or MAX_RUNS_PER_DEVICE * len(devices)))


def _split(indices: list[int], width: int) -> list[list[int]]:
    """Split runs into batches of nearly equal size, so that at most two programs are compiled."""
    count = math.ceil(len(indices) / width)
    return [
        indices[len(indices) * part // count : len(indices) * (part + 1) // count]
        for part in range(count)
    ]
