"""What every algorithm must do. A new file in conf/algo is tested here with no further work."""

import functools

import pytest

from rlrun.config import catalog
from rlrun.conformance.fixture import Fixture, Subject
from rlrun.conformance.suite import cases

SUBJECTS = {algo: Subject([f"algo={algo}"]) for algo in catalog.options("algo")}

# Tests of one algorithm go to one process, where they share its compiled programs.
CASES = [
    pytest.param(
        algo,
        case,
        id=f"{algo}-{case.check.__name__}-{case.kind}-{case.loop}",
        marks=pytest.mark.xdist_group(algo),
    )
    for algo, subject in SUBJECTS.items()
    for case in cases(subject)
]


@pytest.fixture(scope="module")
def fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lessons")
    return functools.cache(lambda algo, kind, loop: Fixture(SUBJECTS[algo], kind, loop, folder))


@pytest.mark.parametrize(("algo", "case"), CASES)
def test_an_algorithm_conforms(fixture, algo, case):
    case.check(fixture(algo, case.kind, case.loop))  # Raises, with what went wrong.
