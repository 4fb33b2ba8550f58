"""Retrains the presets, and writes docs/results.md with its curves."""

import json
import shlex
import shutil
import statistics
from pathlib import Path
from typing import Annotated, NamedTuple

import psutil
import typer

from benchmarks.measure import RLRUN, header, row, run
from rlrun.analysis.groups import Group
from rlrun.analysis.plot import plot
from rlrun.config import catalog
from rlrun.pipelines.compare import compare

RUNS, PAGE, CURVES = Path("runs/results"), Path("docs/results.md"), Path("docs/curves")
PROTOCOL = "eval.every=0 eval.episodes=100 checkpoint.every=0"
UNTRAINED = "Not trained to the end. "

ENVS = {
    "cartpole": ("CartPole", "The best return is 500."),
    "acrobot": (
        "Acrobot",
        "Published: −76.6 for RL Baselines3 Zoo's DQN at 100,000 steps, and −86.4 for CleanRL's "
        "PPO at 500,000.",
    ),
    "mountaincar": ("MountainCar", "Published: −100.8 for the Zoo's DQN at 120,000 steps."),
    "lunarlander": (
        "LunarLander",
        "Published, for v2 where this is v3: 154 for the Zoo's DQN at 100,000 steps, and 242 for "
        "its PPO at a million.",
    ),
    "pendulum": (
        "Pendulum",
        "Much of the spread is the evaluation's: returns depend on the start.",
    ),
    "hopper": (
        "Hopper",
        "Published, for v4 where this is v5: 2,383 for CleanRL's PPO at a million steps.",
    ),
    "minatar": ("MinAtar Breakout", "Published: 28 for gymnax's PPO at ten million steps."),
    "multimatch": (
        "18 action dimensions",
        "A tenth of the return is the fraction of `multimatch`'s dimensions that are right.",
    ),
    "maze": (
        "Mazes",
        "The goal pays 1. The curiosity preset has a layout of its own, a corridor of 50 steps, "
        "and `addon.scale=0` is its control.",
    ),
}
THREE_SEEDS = ("hopper", "minatar")
CONTROLS = {"maze_icm_onppo": "addon.scale=0"}

HEAD = """# Results

[With no tuning](#with-no-tuning) has the defaults on ordinary problems.
The rest is about the presets.

`scripts/results` retrains them and writes their sections. Each figure is the final model's mean
return over 100 greedy episodes, not the best model's. The presets were tuned on seeds from 100 on,
and these are seeds from 0 on. For `acrobot_dqn`, `cartpole_onppo` and `mountaincar_dqn` they are
not a blind test, since results on them prompted further tuning. On 1 of 26 other seeds,
`mountaincar_dqn` ended with the worst possible return. The command of a row is

`rlrun train -m {protocol} ARGUMENTS`

The interval is a 95% bootstrap of the interquartile mean (IQM), as in
[`rlrun compare`](comparing.md#comparing); with so few seeds it is too narrow. Training is the
median `train_s` of a run, with {cores} runs side by side on two cores and JAX {jax}. Another CPU
or version rounds differently, which acts like other seeds. The curves show the training episodes,
exploration included. Published figures come from other protocols and budgets: the presets for JAX
envs spend steps freely, since those cost next to nothing.
"""


class Entry(NamedTuple):
    preset: str
    changes: str = ""

    @property
    def env(self) -> str:
        return self.preset.partition("_")[0]

    @property
    def folder(self) -> Path:
        return RUNS / (self.preset + "_control" * bool(self.changes))

    @property
    def imitates(self) -> bool:
        return self.preset.endswith(("_bc", "_sqil"))

    @property
    def arguments(self) -> list[str]:
        seeds = "0,1,2" if self.env in THREE_SEEDS else "0,1,2,3,4"
        expert = [f"expert.model_path={RUNS}/{self.env}_dqn/0_seed=0"] * self.imitates
        return [f"preset={self.preset}", f"seed={seeds}", *self.changes.split(), *expert]


def main(
    presets: Annotated[
        list[str] | None,
        typer.Argument(help="Train these anew, and keep the finished runs of the others."),
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep all runs, and finish them.")] = False,
) -> None:
    """The runs go to runs/results. It takes about half an hour on two cores."""
    summaries = catalog.listing("preset", ())["preset"]
    untrained = {n: s.removeprefix(UNTRAINED) for n, s in summaries.items() if UNTRAINED in s}
    entries = [Entry(name) for name in summaries if name not in (*untrained, "none")]
    entries += [Entry(*control) for control in CONTROLS.items()]
    if unknown := set(presets or ()) - {entry.preset for entry in entries}:
        raise typer.BadParameter(f"There is no trained preset {', '.join(unknown)}.")
    entries.sort(key=lambda entry: (list(ENVS).index(entry.env), entry.imitates))
    for entry in entries:
        if not keep and (not presets or entry.preset in presets):
            shutil.rmtree(entry.folder, ignore_errors=True)
    groups = {entry: trained(entry) for entry in entries}
    versions = json.loads((entries[0].folder / "0_seed=0/provenance.json").read_text())["versions"]
    parts = [HEAD.format(protocol=PROTOCOL, cores=psutil.cpu_count(), jax=versions["jax"])]
    parts += [section(env, {e: g for e, g in groups.items() if e.env == env}) for env in ENVS]
    untuned = "".join(PAGE.read_text("utf-8").partition("## With no tuning")[1:])
    PAGE.write_text("\n".join([*parts, untrained_section(untrained), untuned]), "utf-8")


def trained(entry: Entry) -> Group:
    fresh = ["train", "-m", *PROTOCOL.split(), *entry.arguments, f"run_dir={entry.folder}"]
    command = ["resume", str(entry.folder)] if entry.folder.exists() else fresh
    run([RLRUN, *command, "--quiet"])
    (group,) = compare([entry.folder]).groups
    group.overrides = [entry.preset.partition("_")[2], *entry.changes.split()]
    print(cells(entry, group), flush=True)
    return group


def section(env: str, groups: dict[Entry, Group]) -> str:
    title, note = ENVS[env]
    # An imitator's steps are not comparable, and more than six curves to a panel cannot be read.
    curves = [group for entry, group in groups.items() if not entry.imitates]
    pictures = []
    for start in range(0, len(curves), size := 6):
        path = CURVES / f"{env}{f'_{start // size + 1}' * (len(curves) > size)}.png"
        plot(curves[start : start + size], path)
        pictures.append(f'<img src="{path.relative_to(PAGE.parent)}" width="420" alt="Curves">')
    labels = ("arguments", "steps", "training", "median", "IQM (interval)", "each seed")
    rows = "\n".join(cells(entry, group) for entry, group in groups.items())
    return f"## {title}\n\n{note}\n\n{header(*labels)}\n{rows}\n\n{' '.join(pictures)}\n"


def cells(entry: Entry, group: Group) -> str:
    return row(
        f"`{shlex.join(entry.arguments)}`",
        f"{group.finished[0].steps:,}",
        f"{statistics.median(result.train_s for result in group.finished):.0f} s",
        f"**{number(statistics.median(group.scores))}**",
        f"{number(group.iqm)} ({number(group.ci_low)} to {number(group.ci_high)})",
        ", ".join(map(number, group.scores)),
    )


def untrained_section(sources: dict[str, str]) -> str:
    rows = "\n".join(row(f"`{name}`", source) for name, source in sources.items())
    return (
        "## Not trained to the end\n\nThese are too costly for the machine above. They hold "
        "published hyperparameters, and have only\nrun briefly, in a test. Each one's file says "
        f"where it departs from its source.\n\n{header('preset', 'holds')}\n{rows}\n"
    )


def number(value: float) -> str:
    return f"{value:.4g}".replace("-", "−")


if __name__ == "__main__":
    typer.run(main)
