"""An evaluation, an estimate from logs and a model's limits, as lines of text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rlrun.config.overrides import as_text
from rlrun.core.text import number, span
from rlrun.runs.limits import LimitResult, describe
from rlrun.runs.result import Estimate, Match

if TYPE_CHECKING:
    from rlrun.inference.recording import Run
    from rlrun.inference.scores import Comparison, Evaluation

VERDICTS = {1: "Better than", 0: "No clear difference from", -1: "Worse than"}


def evaluation_lines(result: Evaluation, run: Run) -> Iterator[str]:
    from rlrun.inference.evaluation import draw_policy
    from rlrun.inference.loading import LoadedRun

    player = (
        f"the model of step {result.step:,}"
        if isinstance(run, LoadedRun)
        else f"the policy {run.name}"
    )
    yield (
        f"Return {number(result.mean)} (95% interval {span(result.interval)}; standard deviation "
        f"{number(result.std)}, from {number(min(result.returns))} to "
        f"{number(max(result.returns))}) over {len(result.returns)} episodes, with {player}."
    )
    if result.against:
        yield from _comparison_lines(result.against)
    else:
        if result.success_rate is not None:
            yield f"Success rate {result.success_rate:.1%}."
        for key, last in result.info.items():
            yield f"  {info_line(key, last, result.info_sum[key])}"
    yield from match_lines(result.opponents)
    yield from limit_lines(result.limits)
    if result.against:
        yield from (f"{result.against.policy}: {x}" for x in limit_lines(result.against.limits))
    if result.vary:
        yield ""
        yield from _table(
            [list(_cells(result.vary[0])), *(list(_cells(x).values()) for x in result.vary)]
        )
    if isinstance(run, LoadedRun) and (picture := draw_policy(run)):
        yield f"\nGreedy policy:\n{picture}"


def estimate_lines(found: Estimate) -> Iterator[str]:
    if not found.supported:
        yield f"The logs give no estimate of the return. {found.reason}"
        return
    steps = f", for episodes of at most {found.horizon:,} steps" if found.horizon else ""
    yield (
        f"Estimated return {number(found.mean)} (95% interval {span(found.interval)}){steps}. The "
        f"{found.episodes:,} logged episodes earned {number(found.logged_return)}."
    )


def info_line(key: str, last: float, total: float) -> str:
    return f"{key}: {number(last)} at an episode's end, {number(total)} summed over it"


def match_lines(opponents: Mapping[str, Match]) -> Iterator[str]:
    for name, match in opponents.items():
        yield (
            f"Against {name}: {match['wins']:.0%} won, {match['draws']:.0%} drawn and "
            f"{match['losses']:.0%} lost, for a return of {number(match['mean'])}."
        )


def limit_lines(limits: Mapping[str, LimitResult]) -> Iterator[str]:
    for key, found in limits.items():
        yield f"Limit {'kept' if found['holds'] else 'NOT kept'}: {describe(key, found)}."


def _comparison_lines(against: Comparison) -> Iterator[str]:
    yield (
        f"{VERDICTS[against.sign]} {against.policy} on the same episodes: ahead in "
        f"{against.won:.0%} of them, and behind in {against.lost:.0%}."
    )
    rows = [
        [name, *map(number, (x.mean + x.difference, x.mean, x.difference)), span(x.interval)]
        for name, x in against.figures().items()
    ]
    yield from _table([["", "this", "other", "difference", "95% interval"], *rows])


def _cells(row: Evaluation) -> dict[str, str]:
    cells = {key: as_text(key, value).partition("=")[2] for key, value in row.varied.items()}
    cells |= {"return": number(row.mean), "95% interval": span(row.interval)}
    if other := row.against:
        cells |= {"other": number(other.mean), "difference": number(other.difference)}
        cells["its interval"] = span(other.interval)
    for key, found in row.limits.items():
        cells[f"sum of {key}"] = f"{number(found['mean'])}, {'' if found['holds'] else 'NOT '}kept"
    return cells


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        yield "  ".join(["", first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
