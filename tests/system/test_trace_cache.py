"""A kept trace stands in for tracing only where it must give the same program."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest

import rlrun
from rlrun.core.clock import Step
from rlrun.policies.eps_greedy import EpsGreedy
from rlrun.system import trace_cache
from support import jax_envs
from support.helpers import TINY, assert_same_run, jax_env, setup_of, train

LINEAR = EpsGreedy(*np.float32([1, 0, 100]), "linear")


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """The functions that are traced to be kept, in a folder that starts empty."""
    trace, found = trace_cache._trace, []
    monkeypatch.setattr(trace_cache, "_folder", lambda: tmp_path / "kept")
    monkeypatch.setattr(trace_cache, "_trace", lambda *args: found.append(args[0]) or trace(*args))
    jax.clear_caches()
    return found


def eps(policy):
    """As a new process would work it out."""
    program = jax.jit(trace_cache.cached_trace(EpsGreedy.schedules))
    return float(program(policy, Step.at(50))["eps"])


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
    monkeypatch.setattr(trace_cache, "_CODE", b"another version")
    eps(LINEAR)
    assert len(traced) == 3


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_a_half_written_trace_is_made_again(traced, kept):
    eps(LINEAR)
    (file,) = Path("kept").iterdir()
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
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
    assert trace_cache.is_own_code(setup_of("env=cartpole").env)
    assert not trace_cache.is_own_code(setup_of("env=gymnax").env)


@pytest.mark.parametrize("manager", ["jax", "base"])
def test_a_run_from_kept_traces_equals_one_that_keeps_none(traced, monkeypatch, manager):
    line = f"{TINY} model.init=orthogonal env.manager={manager}"
    train(f"{line} seed=1")
    count = len(traced)
    jax.clear_caches()
    recalled = train(line).run_dir
    assert len(traced) == count > 0
    jax.clear_caches()
    monkeypatch.setattr(trace_cache, "_folder", lambda: None)
    assert_same_run(recalled, train(line).run_dir)


def test_a_users_jax_env_is_kept_until_its_code_or_its_data_changes(traced, monkeypatch):
    line = f"{jax_env('Priced')} {TINY}"
    assert train(line).eval_return == 3
    count = len(traced)
    jax.clear_caches()
    assert (train(line).eval_return, len(traced)) == (3, count)
    monkeypatch.setattr(jax_envs, "PRICES", np.where(np.arange(5000) == 2500, 20, 1.0))
    assert train(line).eval_return == 60


def test_an_env_that_cannot_be_kept_still_trains(traced, capfd):
    assert train(f"{jax_env('Chatty')} {TINY}").eval_return == 3
    assert "at [12.]" in capfd.readouterr().out
