"""rlrun beside other libraries, each in a virtual environment of its own."""

import functools
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.measure import ROOT, WORKLOADS, Measured, header, median, row, run, train

SB3, REJAX, RLTOOLS, PLAIN = "Stable-Baselines3", "rejax", "RLtools", "plain loop"
PACKAGES = {
    SB3: [
        "stable-baselines3==2.9.2",
        f"gymnasium=={version('gymnasium')}",
        "sb3-contrib==2.9.2",
        "torch==2.13.0",
        "ale-py",
        "opencv-python-headless",
        "box2d",
        "pygame-ce",
    ],
    # With rlrun's own versions of what both import.
    REJAX: [
        *("rejax==0.1.3", "gymnax==0.0.9"),
        *(f"{name}=={version(name)}" for name in ("jax", "ml-dtypes")),
    ],
    RLTOOLS: ["rltools[mkl]==2.2.1", f"gymnasium=={version('gymnasium')}"],
}
DRIVERS = {SB3: "with_sb3", REJAX: "with_rejax", RLTOOLS: "with_rltools", PLAIN: "plain_dqn"}
ENTRANTS = {
    "dqn": ("rlrun", PLAIN, REJAX, SB3),
    "Gymnasium dqn": ("rlrun", SB3),
    "ppo": ("rlrun", REJAX, SB3),
    "Gymnasium ppo": ("rlrun", SB3),
    "recurrent ppo": ("rlrun", SB3),
    "sac": ("rlrun", REJAX, SB3),
    "pong": ("rlrun", SB3),
    "small ppo": ("rlrun", RLTOOLS),
    "small sac": ("rlrun", RLTOOLS),
}
SHORT_S = 30
"""A second run that is shorter than this is noisy, and the median of three stands for it."""


def peers(
    workloads: Annotated[
        list[str] | None, typer.Argument(help=f"By default all: {', '.join(ENTRANTS)}.")
    ] = None,
) -> None:
    """Each workload in rlrun and in its peers, which this installs. It takes about 20 minutes."""
    if unknown := set(workloads or ()) - ENTRANTS.keys():
        raise typer.BadParameter(f"There is no workload {', '.join(unknown)}.")
    table = [(workload, name) for workload in workloads or ENTRANTS for name in ENTRANTS[workload]]
    for _, name in table:
        python_of(name)
    ratios = ("rlrun's lead, command", "rlrun's lead, training")
    print(header("workload", "library", "first command", "second command", "training", *ratios))
    for workload, name in table:
        first, second = timings(
            name, workload.removeprefix("Gymnasium ") if name == SB3 else workload
        )
        ours = timings("rlrun", workload)[1]
        command = f"{second.seconds / ours.seconds:.1f}×"
        if name in (PLAIN, REJAX):
            command += f" ({first.seconds / ours.seconds:.1f}× as shipped)"
        leads = ("", "") if name == "rlrun" else (command, f"{second.train_s / ours.train_s:.2f}×")
        seconds = (f"{s:.1f} s" for s in (first.seconds, second.seconds, second.train_s))
        print(row(workload, name, *seconds, *leads), flush=True)


@functools.cache
def timings(name: str, workload: str) -> tuple[Measured, Measured]:
    """With an empty compilation cache, and then with another seed and the cache of the first."""
    with tempfile.TemporaryDirectory() as cache:
        first = once(name, workload, 0, Path(cache))
        if name in (SB3, RLTOOLS):  # JAX's cache is nothing to them.
            return first, first
        later = [once(name, workload, 1, Path(cache))]
        if later[0].seconds < SHORT_S:
            later += [once(name, workload, seed, Path(cache)) for seed in (2, 3)]
        return first, median(later)


def once(name: str, workload: str, seed: int, cache: Path) -> Measured:
    if name == "rlrun":
        return train(f"{WORKLOADS[workload]} device=cpu seed={seed}", cache)
    driver = Path(__file__).with_name("drivers") / f"{DRIVERS[name]}.py"
    caching = {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    measured = run([python_of(name), driver, workload, seed], caching | {"JAX_PLATFORMS": "cpu"})
    return measured._replace(train_s=float(measured.output.split()[-1]))


@functools.cache
def python_of(name: str) -> Path:
    if name not in PACKAGES:
        return Path(sys.executable)
    folder, wanted = ROOT / f".venv-{name.lower()}", " ".join(PACKAGES[name])
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Setting up {folder}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[name]], check=True)
        stamp.write_text(wanted)
    return python
