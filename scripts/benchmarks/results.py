"""Retrains the presets, and writes their rows of docs/results.md, with curves."""

import re
import shutil
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks.measure import RLRUN, header, row, run
from rlrun.analysis.groups import Group
from rlrun.analysis.plot import plot
from rlrun.config import catalog
from rlrun.pipelines.compare import compare
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_metrics

RUNS, PAGE, CURVES = Path("runs/results"), Path("docs/results.md"), Path("docs/curves")
PROTOCOL = "eval.every=0 eval.episodes=100 checkpoint.every=0"
UNTRAINED = "Not trained to the end. "
TABLE = re.compile(r"(?<=<!-- scripts/results -->\n).*?(?=<!-- end -->)", re.DOTALL)
LABELS = ("preset", "steps", "training", "median", "each seed", "published")
CURVES_IN_A_PANEL = 6
PUBLISHED = {
    "cartpole_dqn": "500 at 50,000 (Zoo)",
    "acrobot_dqn": "−76.6 at 100,000 (Zoo)",
    "acrobot_onppo": "−86.4 at 500,000 (CleanRL)",
    "mountaincar_dqn": "−100.8 at 120,000 (Zoo)",
    "lunarlander_dqn": "154 at 100,000 (Zoo)",
    "lunarlander_onppo": "242 at 1,000,000 (Zoo)",
    "halfcheetah_sac": "6156 at 100,000; 4212 at 50,000 (SimbaV2)",
    "halfcheetah_crossq": "8112 at 100,000; 6345 at 50,000 (SimbaV2)",
    "halfcheetah_xqc": "6754 at 50,000 (XQC)",
    "hopper_xqc": "2735 at 50,000 (XQC)",
    "hopper_sac": "1103 at 100,000 (SimbaV2)",
    "hopper_crossq": "2764 at 100,000 (SimbaV2)",
    "hopper_onppo": "2383 at 1,000,000 (CleanRL)",
    "minatar_pqn": "28 at 10,000,000 (gymnax's PPO)",
    "cartpolenovel_onppo": "500 at 100,000 (Zoo)",
    "pendulumnovel_onppo": "−218 at 100,000 (Zoo)",
}
THREE_SEEDS = ("halfcheetah", "hopper", "minatar", "smax")
HALFWAY = {"halfcheetah": 50_000}
"""The step of an earlier evaluation, where one is published too."""
CONTROLS = {
    **dict.fromkeys(["maze_icm_onppo", "maze_rnd_onppo"], "addon.scale=0"),
    **{
        f"{env}_onppo": "model.memory=none"
        for env in ("memorychain", "cartpolenovel", "pendulumnovel", "popgym")
    },
    "bitflip_her_dqn": "buffer.relabel_share=0",
}


class Entry(NamedTuple):
    preset: str
    changes: str = ""

    @property
    def env(self) -> str:
        return self.preset.partition("_")[0]

    @property
    def label(self) -> str:
        return f"{self.preset} {self.changes}".strip()

    @property
    def panel(self) -> str:
        """Its curves' picture, which only runs of a like length can share."""
        if self.env == "hopper" and not self.preset.endswith("ppo"):
            return "hopper_off_policy"
        return self.env

    @property
    def published(self) -> str:
        return "" if self.changes else PUBLISHED.get(self.preset, "")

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
        halfway = [f"eval.every={HALFWAY.get(self.env)}"] * (self.env in HALFWAY)
        return [f"preset={self.preset}", f"seed={seeds}", *self.changes.split(), *expert, *halfway]


def main(
    envs: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep all runs, and finish them.")] = False,
) -> None:
    """The runs go to runs/results. All of them take about three hours on two cores."""
    summaries = catalog.listing("preset", ())["preset"]
    names = [name for name, text in summaries.items() if name != "none" and UNTRAINED not in text]
    entries = [*map(Entry, names), *(Entry(*control) for control in CONTROLS.items())]
    entries.sort(key=lambda entry: entry.imitates)  # After their experts.
    panels = sorted({entry.panel for entry in entries})
    if unknown := set(envs or ()) - set(panels):
        raise typer.BadParameter(f"No trained preset has the env {', '.join(unknown)}.")
    for panel in envs or panels:
        chosen = [entry for entry in entries if entry.panel == panel]
        for entry in () if keep else chosen:
            shutil.rmtree(entry.folder, ignore_errors=True)
        groups = {entry: trained(entry) for entry in chosen}
        pictures = draw(panel, groups)
        write_rows(row(*cells(entry, groups[entry], pictures.get(entry))) for entry in chosen)


def write_rows(rows: Iterable[str]) -> None:
    """Each takes the place of the row with the same preset and changes, if there is one."""
    page = PAGE.read_text("utf-8")
    old = TABLE.search(page)[0].strip().splitlines()[2:]
    by_label = {line.split("`")[1]: line for line in [*old, *rows]}
    table = "\n".join([header(*LABELS), *(by_label[label] for label in sorted(by_label))])
    PAGE.write_text(TABLE.sub(lambda _: f"\n{table}\n\n", page), "utf-8")


def train_sweep(arguments: list[str], folder: Path) -> Group:
    fresh = ["train", "-m", *PROTOCOL.split(), *arguments, f"run_dir={folder}"]
    run([RLRUN, *(["resume", str(folder)] if folder.exists() else fresh), "--quiet"])
    (group,) = compare([folder]).groups
    return group


def trained(entry: Entry) -> Group:
    group = train_sweep(entry.arguments, entry.folder)
    group.overrides = [entry.preset.partition("_")[2], *entry.changes.split()]
    print(row(*cells(entry, group)), flush=True)
    return group


def draw(panel: str, groups: dict[Entry, Group]) -> dict[Entry, Path]:
    """Each entry's picture. An imitator has none, as its steps are not comparable."""
    entries, pictures = [entry for entry in groups if not entry.imitates], {}
    for count, start in enumerate(range(0, len(entries), CURVES_IN_A_PANEL), start=1):
        name = f"{panel}_{count}" if len(entries) > CURVES_IN_A_PANEL else panel
        together = entries[start : start + CURVES_IN_A_PANEL]
        plot([groups[entry] for entry in together], CURVES / f"{name}.png")
        pictures |= dict.fromkeys(together, CURVES / f"{name}.png")
    return pictures


def cells(entry: Entry, group: Group, picture: Path | None = None) -> tuple[str, ...]:
    label = f"`{entry.label}`"
    return (
        f"[{label}]({picture.relative_to(PAGE.parent)})" if picture else label,
        f"{group.finished[0].steps:,}",
        f"{statistics.median(result.train_s for result in group.finished):.0f} s",
        f"**{number(statistics.median(group.scores))}**{successes(entry)}{halfway(entry)}",
        each_seed(map(number, group.scores)),
        entry.published,
    )


def each_seed(figures: Iterable[str]) -> str:
    listed = list(figures)
    return f"all {listed[0]}" if len(set(listed)) == 1 else ", ".join(listed)


def halfway(entry: Entry) -> str:
    """The median return and each seed's at the earlier evaluation, if there is one."""
    if not (step := HALFWAY.get(entry.env)):
        return ""
    scores = [
        line["eval/return"]
        for file in sorted(entry.folder.glob("*/metrics.jsonl"))
        for line in read_metrics(file)
        if line["step"] == step and "eval/return" in line
    ]
    return f"; {number(statistics.median(scores))} at {step:,} ({', '.join(map(number, scores))})"


def successes(entry: Entry) -> str:
    """The median success rate and each seed's, if the env reports it."""
    results = (
        RunFolder(file.parent).read_result() for file in sorted(entry.folder.glob("*/result.json"))
    )
    rates = [result.eval_metrics.get("eval/success_rate") for result in results]
    if None in rates:
        return ""
    each = each_seed(f"{100 * rate:.0f}" for rate in rates)
    return f", **{statistics.median(rates):.0%}** success ({each})"


def number(value: float) -> str:
    return f"{value:.4g}".replace("-", "−")


if __name__ == "__main__":
    typer.run(main)
