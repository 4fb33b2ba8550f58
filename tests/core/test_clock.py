import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.core import schedules
from rlrun.core.clock import Step
from rlrun.core.fields import MAX_PERIOD, MAX_STEPS
from rlrun.core.streams import Stream

counts = st.integers(0, MAX_STEPS)


def count_of(step):
    return int(step.high) * 256 + int(step.low)


@given(counts, st.integers(-(2**24), 2**30))
def test_the_clock_adds_exactly(count, steps):
    assert count_of(Step.at(count + 2**24).after(steps)) == count + 2**24 + steps


@given(counts, st.integers(0, 2**24), st.integers(1, MAX_PERIOD))
def test_crossings_count_the_multiples_passed(count, span, period):
    expected = (count + span) // period - count // period
    assert Step.at(count).after(span).crossings(period) == expected


@given(counts, st.integers(-300, 300))
def test_reached(count, offset):
    assert Step.at(count + 300).reached(count + 300 + offset) == (offset <= 0)


@pytest.mark.parametrize("start", [0, 500 * 2**31])
def test_a_period_of_500_fires_once_in_every_500_steps_with_7_envs(start):
    fired = jax.vmap(lambda n: Step.at(start).after(7 * n).after(7).crossings(500))(np.arange(1000))
    steps = 7 * (np.flatnonzero(fired) + 1)
    assert (steps // 500).tolist() == list(range(1, 15))


def test_schedules():
    assert [
        schedules.linear(1.0, 0.2, 100, Step.at(n)) for n in (0, 25, 100, 900)
    ] == pytest.approx([1, 0.8, 0.2, 0.2])
    assert schedules.exponential(1.0, 0.2, 100, Step.at(200)) == pytest.approx(
        0.2 + 0.8 * np.exp(-2)
    )
    assert schedules.linear(1.0, 0.0, 2.0**34, Step.at(2**33)) == pytest.approx(0.5)


def test_no_two_seeds_streams_or_steps_share_a_key():
    cases = [
        (seed, stream, step)
        for seed in range(3)
        for stream in Stream
        for step in (0, 1, 256, 2**32)
    ]
    keys = {
        tuple(jax.random.key_data(stream.key(seed, Step.at(step))).tolist())
        for seed, stream, step in cases
    }
    assert len(keys) == len(cases)


def test_neighbouring_seeds_give_their_envs_unrelated_seeds():
    seeds = {
        Stream.ENV.host_seed(seed, env, episode)
        for seed in range(8)
        for env in range(8)
        for episode in range(8)
    }
    assert len(seeds) == 8**3
