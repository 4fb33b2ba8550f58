"""Which check runs on which fixture."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from rlrun.conformance import checks
from rlrun.conformance.fixture import Fixture, Subject
from rlrun.core.errors import NotExportable, RunError, user_code
from rlrun.system.importing import has_extra
from rlrun.tasks.cue import Kind
from rlrun.training.preflight import Preflight


class Case(NamedTuple):
    check: Callable[[Fixture], None]
    kind: Kind
    loop: str
    remembers: bool
    is_team: bool

    def __str__(self) -> str:
        setting = [f"{self.kind} actions", f"{self.loop} env"]
        setting += itertools.compress(("memory", "team"), (self.remembers, self.is_team))
        return f"{self.check.__name__.replace('_', ' ')} ({', '.join(setting)})"


def cases(subject: Subject) -> Iterator[Case]:
    """Learning is checked on every kind of action, and the rest on the most demanding one."""
    usual, *variants = itertools.product(subject.memories, subject.teams)
    of_a_loaded_agent = [checks.loads_and_plays]
    if has_extra("onnx"):
        of_a_loaded_agent.append(checks.exports_to_onnx)
    for loop in subject.loops:
        yield from (Case(checks.learns_the_probe, kind, loop, *usual) for kind in subject.kinds)
        others = [
            checks.repeats_at_any_logging_interval,
            checks.resumes_exactly,
            checks.lowers_for_cuda_and_tpu,
        ]
        if loop == subject.loops[0]:
            others += of_a_loaded_agent
        if loop == "JAX":
            others += [checks.trains_in_a_batch_as_alone, checks.stays_on_the_device]
        yield from (Case(check, subject.kinds[-1], loop, *usual) for check in others)
    for variant in variants:
        for check in (checks.learns_the_probe, checks.resumes_exactly, *of_a_loaded_agent):
            yield Case(check, subject.kinds[-1], subject.loops[0], *variant)
    for remembers in subject.memories if subject.plays_games else ():
        for check in (checks.learns_the_probe, checks.resumes_exactly, *of_a_loaded_agent[1:]):
            yield Case(check, "turns", subject.loops[0], remembers, False)
    if subject.takes_pointers:
        for check in (checks.learns_the_probe, checks.resumes_exactly, *of_a_loaded_agent):
            yield Case(check, "pointer", subject.loops[0], *usual)


def conform(subject: Subject) -> Iterator[tuple[Case, RunError | NotExportable | None]]:
    """Each case as it ends, with what went wrong in it or why it does not apply."""
    with tempfile.TemporaryDirectory(prefix="rlrun-conform-") as folder:
        fixture = functools.cache(functools.partial(Fixture, subject, Path(folder)))
        # A mistake in the command is reported once, and not by every case.
        first = fixture(subject.kinds[-1], subject.loops[0], subject.memories[0], subject.teams[0])
        Preflight()(first.request().config())
        for case in cases(subject):
            try:
                with user_code("The check"):
                    case.check(fixture(*case[1:]))
            except (RunError, NotExportable) as error:
                yield case, error
            else:
                yield case, None
