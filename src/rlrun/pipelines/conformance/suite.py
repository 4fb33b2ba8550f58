"""Which check runs on which lesson."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from rlrun.core.errors import RunError, user_code
from rlrun.envs.tasks.cue import Kind
from rlrun.pipelines.check import Checker
from rlrun.pipelines.conformance import checks
from rlrun.pipelines.conformance.lesson import Lesson, Subject


class Case(NamedTuple):
    check: Callable[[Lesson], None]
    kind: Kind
    loop: str

    def __str__(self) -> str:
        return f"{self.check.__name__.replace('_', ' ')} ({self.kind} actions, {self.loop} loop)"


def cases(subject: Subject) -> Iterator[Case]:
    """Learning is checked on every kind of action, and the rest on the most demanding one."""
    for loop in subject.loops:
        yield from (Case(checks.learns_the_probe, kind, loop) for kind in subject.kinds)
        others = [
            checks.repeats_whatever_the_periods,
            checks.resumes_exactly,
            checks.lowers_for_cuda_and_tpu,
        ]
        if loop == subject.loops[0]:
            others.append(checks.loads_and_plays)
        if loop == "compiled":
            others += [checks.trains_in_a_batch_as_alone, checks.stays_on_the_device]
        yield from (Case(check, subject.kinds[-1], loop) for check in others)


def conform(subject: Subject) -> Iterator[tuple[Case, RunError | None]]:
    """Each case as it ends, with what went wrong in it."""
    with tempfile.TemporaryDirectory(prefix="rlrun-conform-") as folder:
        lesson = functools.cache(lambda kind, loop: Lesson(subject, kind, loop, Path(folder)))
        # A mistake in the command is told once, and not by every case.
        Checker()(lesson(subject.kinds[-1], subject.loops[0]).request().config())
        for case in cases(subject):
            try:
                with user_code("The check"):
                    case.check(lesson(case.kind, case.loop))
            except RunError as error:
                yield case, error
            else:
                yield case, None
