"""What an accelerator needs, as far as it can be shown without one."""

import os
import re
from pathlib import Path

import jax
import numpy as np
import pytest

from rlrun.conformance.checks import lowered_for
from rlrun.loops import run_batch
from rlrun.ops import control
from support.helpers import (
    FIXED_SCHEDULES,
    REPO,
    TINY,
    assert_same_state,
    finish,
    result_of,
    setup_of,
    start,
    tensors,
    train,
)

SMALL = "preset=none model.hidden=[8]"


def waits_for_the_host(program):
    """Its conditionals, and its loops whose condition is more than `counter < constant`."""
    conditions = re.findall(r"cond \{\n(.*?)\} do \{", program, re.DOTALL)
    assert conditions
    counted = r"compare\s+LT, %iterArg\w*, %c\w*,.*\n *stablehlo.return"
    # A choice by platform has a constant index, or a single branch. XLA folds those away.
    two_branches = r'^( *)\S+ = "stablehlo.(?:case|if)"\(%[^c].*\n(?:\1 .*\n)*\1\}, \{'
    branches = re.findall(two_branches, program, re.MULTILINE)
    return branches + [text for text in conditions if not re.search(counted, text)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        f"algo=rainbow {SMALL} train.updates=2",
        f"algo=dqn {SMALL} env.manager=base learner.target_unit=updates",
        f"algo=onppo {SMALL} addon=icm env.normalize_obs=true",
        f"algo=pqn {SMALL}",
        f"algo=td3 env=pendulum {SMALL}",
        f"algo=sac env=pendulum {SMALL}",
        "algo=qsigma env=maze",
    ],
)
def test_xla_knows_every_trip_count_of_a_training_program(line):
    assert waits_for_the_host(lowered_for(["cuda"], setup_of(line))) == []


def test_that_check_sees_a_loop_of_unknown_length():
    def program(count):
        return jax.lax.cond(count > 0, lambda: jax.lax.fori_loop(0, count, max_, 0), lambda: 0)

    max_ = jax.numpy.maximum
    assert len(waits_for_the_host(jax.jit(program).lower(3).as_text())) == 2


def products(line):
    """The precision of each matrix product of the training program."""
    found = re.findall(r"stablehlo.dot_general.*", lowered_for(["tpu"], setup_of(line)))
    assert found
    return {"HIGHEST" if "precision = [HIGHEST, HIGHEST]" in each else "DEFAULT" for each in found}


@pytest.mark.slow
def test_precision_reaches_every_product_and_table_lookups_are_exact_without_it():
    assert products(f"algo=onppo {SMALL}") == {"DEFAULT"}
    assert products(f"algo=onppo {SMALL} precision=highest addon=icm") == {"HIGHEST"}
    assert products("algo=qsigma env=maze") == {"HIGHEST"}


@pytest.mark.slow
def test_the_compiler_is_told_to_be_deterministic_by_default(monkeypatch):
    assert_same_state(train(f"{TINY} deterministic=false").run_dir, train(TINY).run_dir)
    monkeypatch.setattr(run_batch, "DETERMINISTIC", {"xla_no_such_option": True})
    uncached = run_batch.RunBatch._jit.__wrapped__
    monkeypatch.setattr(run_batch.RunBatch, "_jit", uncached)
    with pytest.raises(RuntimeError, match="xla_no_such_option"):
        train(TINY)


@pytest.fixture
def on_stand_in(tmp_path):
    """Runs a command where JAX has no CPU, and one device that only one process can open."""
    environ = os.environ | {
        "PYTHONPATH": f"{REPO}/tests/support/stand_in:{os.environ['PYTHONPATH']}",
        "JAX_PLATFORMS": "standin",
        "STAND_IN_LOCK": str(tmp_path / "device.lock"),
    }
    return lambda line, status=0: finish(start(line, env=environ), status)


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["jax", "base"])
def test_programs_of_fixed_length_train_as_the_cpus_and_resume_exactly(on_stand_in, manager):
    line = f"{TINY} env.manager={manager} {FIXED_SCHEDULES} train.updates=2"
    on_stand_in(f"train {line} run_dir=whole")
    on_stand_in(f"train {line} train.steps=100 log.every=28 run_dir=parts")
    on_stand_in("resume parts train.steps=400")
    assert_same_state("parts", "whole")
    on_cpu = train(line)
    assert result_of("whole")["updates"] == on_cpu.updates == 2 * (400 - 40) // 4
    for name, tensor in tensors(on_cpu.run_dir).items():
        np.testing.assert_allclose(tensors("whole")[name], tensor, atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_a_sweep_with_a_large_buffer_runs_and_resumes_there(on_stand_in):
    line = f"{TINY} seed=0,1 train.warmup=0 train.rollout=32 train.steps=128 buffer.capacity=1.5e6"
    on_stand_in(f"train -m {line} run_dir=sweep")
    assert max(tensor.nbytes for tensor in tensors("sweep/0_seed=0").values()) > 2**26
    assert "2 of 2 runs finished" in on_stand_in("resume sweep train.steps=256")[0]
    assert result_of("sweep/1_seed=1")["steps"] == 256


@pytest.mark.slow
@pytest.mark.extras
def test_a_search_runs_there(on_stand_in):
    line = f"{TINY} train.warmup=0 train.rollout=32 learner.lr=interval(0.001,0.01)"
    on_stand_in(f"train -m {line} hydra.sweeper.n_trials=3 hydra.sweeper.n_jobs=2 run_dir=search")
    assert [result_of(r.parent)["status"] for r in Path().glob("**/result.json")] == [
        "finished"
    ] * 3


def test_a_buffer_in_host_memory_is_refused_there_by_name(on_stand_in):
    assert "JAX_PLATFORMS=cuda,cpu" in on_stand_in(f"check {TINY} buffer=deque", 2)[1]


@pytest.mark.parametrize("passes", [0, 5, 32, 70])
def test_the_accelerators_control_flow_gives_the_cpus_values(monkeypatch, passes):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    assert control.while_loop(lambda n: n < passes, lambda n: n + 1, np.int32(0)) == passes
    assert control.cond(np.bool_(passes), lambda: 1, lambda: 2) == (1 if passes else 2)
