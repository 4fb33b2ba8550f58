"""What is kept on disk stands in for computing only where it must give the same."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import rlrun
from rlrun.config import groups
from rlrun.core.clock import Step
from rlrun.loops.run_batch import RunBatch
from rlrun.policies.eps_greedy import EpsGreedy
from rlrun.system import cache, program
from rlrun.system.program import cpu_options
from support import jax_envs
from support.helpers import (
    TINY,
    assert_same_run,
    config_of,
    finish,
    jax_env,
    setup_of,
    start,
    train,
)

LINEAR = EpsGreedy(*np.float32([1, 0, 100]), "linear")


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """One entry for each program that is traced, with a cache that starts empty."""
    results, found = program._results, []
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "kept")
    monkeypatch.setattr(program, "_results", lambda lowered: found.append(0) or results(lowered))
    return found


def eps(policy):
    """As a new process would work it out."""
    jax.clear_caches()
    arguments = (policy, Step.at(50))
    compiled = RunBatch.on(1, jax.devices("cpu")).compile(EpsGreedy.schedules, *arguments)
    return float(compiled(*arguments)["eps"])


def test_a_float_needs_no_new_trace_and_a_static_value_does(traced):
    assert eps(LINEAR) == 0.5
    assert eps(dataclasses.replace(LINEAR, eps_start=np.float32(0.5))) == 0.25
    assert len(traced) == 1
    assert eps(dataclasses.replace(LINEAR, schedule="exponential")) == pytest.approx(np.exp(-0.5))
    assert len(traced) == 2


def test_other_code_or_settings_of_jax_need_a_new_trace(traced, monkeypatch):
    eps(LINEAR)
    with jax.default_matmul_precision("highest"):
        eps(LINEAR)
    monkeypatch.setattr(cache, "_CODE", b"another version")
    eps(LINEAR)
    assert len(traced) == 3


@pytest.mark.parametrize("which", [min, max])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_made_again(traced, which, damage):
    eps(LINEAR)
    file = which(Path("kept").iterdir(), key=os.path.getsize)
    file.write_bytes(damage(file.read_bytes()))
    assert (eps(LINEAR), eps(LINEAR), len(traced)) == (0.5, 0.5, 2)


@rlrun.component
class Tweaked(EpsGreedy):
    def eps(self, step):
        return self.eps_start * len(TWEAKS)


TWEAKS = []


def test_a_users_code_is_traced_every_time(traced):
    policy = Tweaked(*dataclasses.astuple(LINEAR))
    for expected in (1, 2):
        TWEAKS.append(None)
        assert eps(policy) == expected


@pytest.mark.extras
def test_gymnaxs_code_counts_as_a_users():
    assert cache.is_own_code(setup_of("env=cartpole").env)
    assert not cache.is_own_code(setup_of("env=gymnax").env)


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["jax", "base"])
def test_a_run_from_kept_programs_equals_one_that_keeps_none(traced, monkeypatch, manager):
    line = f"{TINY} model.init=orthogonal env.manager={manager}"
    train(f"{line} seed=1")
    count = len(traced)
    jax.clear_caches()
    recalled = train(line).run_dir
    assert len(traced) == count > 0
    jax.clear_caches()
    monkeypatch.setattr(cache, "_folder", lambda: None)
    assert_same_run(recalled, train(line).run_dir)


@pytest.mark.slow
def test_a_users_jax_env_is_kept_until_its_code_or_its_data_changes(traced, monkeypatch):
    line = f"{jax_env('Priced')} {TINY}"
    assert train(line).eval_return == 3
    count = len(traced)
    jax.clear_caches()
    assert (train(line).eval_return, len(traced)) == (3, count)
    monkeypatch.setattr(jax_envs, "PRICES", np.where(np.arange(5000) == 2500, 20, 1.0))
    assert train(line).eval_return == 60


@pytest.mark.slow
def test_an_env_that_cannot_be_kept_still_trains(traced, capfd):
    assert train(f"{jax_env('Chatty')} {TINY}").eval_return == 3
    assert "at [12.]" in capfd.readouterr().out


@pytest.mark.slow
def test_a_new_process_runs_kept_programs_that_call_lapack_and_compiles_nothing():
    code = f"import rlrun; print(rlrun.train('{TINY} model.init=orthogonal').eval_return)"
    environ = os.environ | {"JAX_COMPILATION_CACHE_DIR": "kept"}
    first = subprocess.check_output([sys.executable, "-c", code], env=environ)
    files = {file: file.stat().st_ino for file in Path("kept/rlrun").iterdir()}
    assert subprocess.check_output([sys.executable, "-c", code], env=environ) == first
    assert {file: file.stat().st_ino for file in Path("kept/rlrun").iterdir()} == files


def test_a_composed_config_is_kept_until_any_of_its_files_changes(traced, monkeypatch):
    def capacity():
        groups._compose_once.cache_clear()
        return config_of("buffer=own preset=none", config_dirs=[Path("conf")]).buffer["capacity"]

    Path("conf/buffer/sizes").mkdir(parents=True)
    Path("conf/buffer/own.yaml").write_text("defaults: [uniform, sizes/small@_here_]")
    for size in (700, 800):
        Path("conf/buffer/sizes/small.yaml").write_text(f"capacity: {size}")
        assert capacity() == size
    monkeypatch.delattr(groups, "loader")
    assert capacity() == 800


def test_the_entries_that_were_used_longest_ago_go_when_the_cache_is_full(traced, monkeypatch):
    for age, key in enumerate("abcd"):
        cache.write(key, bytes(1000))
        os.utime(Path("kept", key), (1000 - age, 1000 - age))
    cache.read("d")
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    cache.trim.__wrapped__()
    assert sorted(file.name for file in Path("kept").iterdir()) == ["a", "d"]


@pytest.mark.slow
def test_every_damaged_entry_is_replaced_also_among_jaxs_own():
    environ = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": "kept",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    finish(start(f"train {TINY} run_dir=first", env=environ))
    for file in filter(Path.is_file, Path("kept").rglob("*")):
        file.write_bytes(b"damaged")
    assert "damaged program in kept" in finish(start(f"train {TINY} run_dir=again", env=environ))[1]
    assert_same_run("first", "again")
    assert "damaged" not in finish(start(f"train {TINY}", env=environ))[1]


def test_a_second_call_reads_an_envs_data_anew_in_the_python_loop_too(monkeypatch):
    line = f"{jax_env('Priced')} {TINY} env.manager=base train.steps=48"
    assert train(line).eval_return == 3
    monkeypatch.setattr(jax_envs, "PRICES", np.full(5000, 2.0))
    assert train(line).eval_return == 6


def test_the_options_for_a_cpu_compile_and_yield_to_the_users_flags(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    options = cpu_options(runs_once=True)
    assert options["xla_backend_optimization_level"] == 1
    assert jax.jit(lambda x: x + 1, compiler_options=options)(1) == 2
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=3")
    assert cpu_options(runs_once=False) == {}
