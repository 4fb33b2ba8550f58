"""What every algorithm must do. A new file in conf/algo is tested here with no further work."""

import functools

import jax
import pytest

from rlrun.config import catalog
from rlrun.conformance.fixture import Fixture, Subject
from rlrun.conformance.suite import cases

SUBJECTS = {algo: Subject([f"algo={algo}"]) for algo in catalog.options("algo")} | {
    "her_dqn": Subject(["algo=dqn", "buffer=her", "buffer.alpha=0.6"]),
    "her_sac": Subject(["algo=sac", "buffer=her"]),
    "rnd_onppo": Subject(["algo=onppo", "addon=rnd"]),
}

IN_FULL = ("dqn", "onppo", "sac", "mappo")
"""These get every case. The loops know no algorithm, so the others need not repeat them all."""
IN_PYTHON = ("dqn", "onppo", "sac")
ALWAYS = ("learns_the_probe", "resumes_exactly", "loads_and_plays", "exports_to_onnx")
WITH_MEMORY = ("r2d2", "pqn", "offppo", "pg", "td3", "bc", "sqil", "qmix", "iql", "her_dqn")
"""With those in full, one recipe for each way in which a learner or a buffer reads sequences."""
WITH_POINTERS = ("sac", "rainbow", "r2d2", "bc")
IN_GAMES = ("sac", "rainbow", "pqn", "r2d2")
BATCHED = ("rainbow", "qsigma", "r2d2", "qmix", "iql", "her_dqn", "rnd_onppo")
QUICK = dict.fromkeys(("onppo", "sac", "mappo", "r2d2", "bc"), "JAX") | {"dqn": "Python"}
"""The set-ups that are tested without `--all`, each with its loop."""


def is_run(algo, case):
    name = case.check.__name__
    if case.kind == "pointer" and algo not in ("dqn", "onppo"):
        return algo in WITH_POINTERS and name in ("learns_the_probe", "exports_to_onnx")
    if case.kind == "turns" and algo not in ("dqn", "onppo", "alphazero"):
        return (
            algo in IN_GAMES and name == "learns_the_probe" and case.remembers == (algo == "r2d2")
        )
    if algo in IN_FULL:
        # The Python loop is slow, and is the same for all. Teams meet it in their own tests.
        return case.loop == "JAX" or (algo in IN_PYTHON and case.kind == SUBJECTS[algo].kinds[-1])
    if case.loop != "JAX" or case.kind != SUBJECTS[algo].kinds[-1]:
        return False
    if case.remembers and algo not in WITH_MEMORY:
        return False
    return name in (*ALWAYS, "lowers_for_cuda_and_tpu") or (algo in BATCHED and "batch" in name)


def is_quick(algo, case):
    subject = SUBJECTS[algo]
    usual = (subject.kinds[-1], QUICK.get(algo), subject.memories[0], subject.teams[0])
    return case[1:] == usual and case.check.__name__ in ALWAYS


# Tests of one algorithm go to one process, where they share its compiled programs.
CASES = [
    pytest.param(
        algo,
        case,
        id=f"{algo}-{case}",
        marks=[
            pytest.mark.xdist_group(algo),
            *([] if is_quick(algo, case) else [pytest.mark.slow]),
        ],
    )
    for algo, subject in SUBJECTS.items()
    for case in cases(subject)
    if is_run(algo, case)
]


@pytest.fixture(scope="module")
def fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lessons")

    @functools.lru_cache(maxsize=1)
    def fixtures_of(algo):
        jax.clear_caches()  # The programs of them all would pass Linux's limit on memory maps.
        return functools.cache(functools.partial(Fixture, SUBJECTS[algo], folder))

    return lambda algo, case: fixtures_of(algo)(*case[1:])


@pytest.mark.parametrize(("algo", "case"), CASES)
def test_an_algorithm_conforms(fixture, algo, case):
    case.check(fixture(algo, case))  # Raises, with what went wrong.
