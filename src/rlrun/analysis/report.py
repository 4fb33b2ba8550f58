"""A report's page, for a reader who does not know RL."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import numpy as np

from rlrun.analysis import charts
from rlrun.analysis.charts import LIMIT, OURS, THEIRS, Line
from rlrun.config.overrides import Job, as_text
from rlrun.config.validate import eval_env
from rlrun.core.text import number, printable, span
from rlrun.data.recording import Recording
from rlrun.data.writing import step_columns
from rlrun.inference.loading import LoadedRun
from rlrun.inference.scores import Comparison, Evaluation
from rlrun.runs import limits
from rlrun.runs.metrics import curve
from rlrun.runs.result import Result

MOST_DRAWN = 4
"""Of an episode's observations, and of its actions."""


@dataclasses.dataclass(frozen=True)
class Report:
    run: LoadedRun
    name: str
    checkpoint: str
    changes: Job
    evaluation: Evaluation
    result: Result
    metrics: list[dict[str, Any]]
    episodes: Sequence[Recording]
    reliance: dict[str, float]
    started_with: str
    repeated_by: str

    def html(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("rlrun.analysis", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=lambda x: x if hasattr(x, "__html__") else printable(str(x)),
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters.update(number=number, span=span, percent=lambda share: f"{share:.0%}")
        page = templates.get_template("report.html")
        return page.render(report=self, describe=limits.describe, as_text=as_text)

    @property
    def against(self) -> Comparison:
        assert self.evaluation.against
        return self.evaluation.against

    @property
    def other(self) -> str:
        return "random play" if self.against.policy == "random" else self.against.policy

    @property
    def env(self) -> str:
        env = eval_env(self.run.config)
        return env.id or (env._target_ if env.name == "gym" else None) or env.name

    @property
    def broken_limits(self) -> list[str]:
        return [key for key, found in self.evaluation.limits.items() if not found["holds"]]

    @property
    def verdict(self) -> str:
        sign, gap = self.against.sign, number(abs(self.against.difference))
        score = {
            1: f"earns {gap} more per episode than {self.other}",
            0: f"is neither clearly better nor clearly worse than {self.other}",
            -1: f"earns {gap} less per episode than {self.other}",
        }[sign]
        if self.broken_limits:
            broken = " and ".join(self.broken_limits)
            return f"The trained policy breaks its limit on {broken}, and it {score}."
        if not self.evaluation.limits:
            return f"The trained policy {score}."
        caveat = ", which breaks them" if self._other_breaks_limits else ""
        return f"The trained policy keeps its limits and {score}{caveat}."

    @property
    def _other_breaks_limits(self) -> bool:
        return any(map(limits.is_clearly_broken, self.against.limits.values()))

    @property
    def tone(self) -> str:
        if self.broken_limits:
            return "bad"
        return {1: "good", 0: "", -1: "" if self._other_breaks_limits else "bad"}[self.against.sign]

    @property
    def warnings(self) -> list[str]:
        found = [warning["message"] for warning in self.result.warnings]
        if self.result.status != "finished":
            found.append(f"The training has not finished. Its status is: {self.result.status}.")
        if self.evaluation.cut:
            found.append(f"{self.evaluation.cut} episodes did not end, and were cut short.")
        return found

    def gains_chart(self) -> str:
        return charts.histogram(
            np.subtract(self.evaluation.returns, self.against.returns).tolist(), 0
        )

    def learning_chart(self) -> str | None:
        """Evaluations show the policy as it would be used, so they come first."""
        for name, fewest in (("eval/return", 3), ("train/return", 2)):
            if len((points := curve(self.metrics, name))[0]) >= fewest:
                # Another env's score would be no yardstick for the curve.
                is_same_env = not any(key.partition(".")[0] == "env" for key in self.changes)
                return charts.lines(
                    [Line(*points)], {THEIRS: self.against.mean} if is_same_env else {}
                )
        return None

    def episode_charts(self) -> Iterator[tuple[str, str]]:
        """Those of the recorded episode with the middle return, each after its caption."""
        episode = sorted(self.episodes, key=lambda each: each.rewards.sum())[
            len(self.episodes) // 2
        ]
        columns = {k: x for k, x in step_columns(0, episode, self.run.spaces) if x.ndim == 1}
        seen = (name for name in self.reliance if name in columns)
        done = (name for name in columns if name.startswith("action"))

        def chart(values: Any, levels: dict[str, float]) -> str:
            return charts.lines(
                [Line(range(len(values)), np.asarray(values, float).tolist())], levels, 1.1
            )

        for verb, names in (("Sees", seen), ("Does", done)):
            for name in itertools.islice(names, MOST_DRAWN):
                yield f"{verb}: {name}", chart(columns[name], {})
        yield "Reward so far", chart(np.cumsum(episode.rewards), {})
        for key, found in self.evaluation.limits.items():
            used = np.cumsum([info.get(key, 0) for info in episode.infos])
            yield f"{key} so far, and its limit (dashed)", chart(used, {LIMIT: found["limit"]})

    def vary_chart(self) -> str | None:
        """For one key with numbers as its values."""
        values = [value for row in self.evaluation.vary for value in row.varied.values()]
        is_numbers = all(type(value) in (int, float) for value in values)
        if not (is_numbers and len(values) == len(self.evaluation.vary) > 1):
            return None
        rows, x = [self.evaluation.vary[n] for n in np.argsort(values)], sorted(values)
        bands = [row.interval or (row.mean, row.mean) for row in rows]
        ours = Line(x, [row.mean for row in rows], OURS, bands)
        return charts.lines(
            [ours, Line(x, [r.against.mean for r in rows if r.against], THEIRS)], {}
        )
