"""`learner.optimizer`, the learning rates of the critic and the temperature, and `target_unit`."""

import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rlrun
from rlrun import parts
from rlrun.core.clock import Step
from rlrun.system.cache import is_own_code
from rlrun.training.preflight import program_of
from support.batches import batch_of, learner_of, trajectory
from support.helpers import TINY, approx, assert_same_state, cli, setup_of, train, train_until

KEY = jax.random.key(0)


def after_two_steps(learner):
    """From a weight of 1, under a gradient of 2."""
    weight, opt_state = jnp.ones(()), learner.init_optimizer(jnp.ones(()))
    for _ in range(2):
        weight, opt_state = learner.apply_gradients(weight, opt_state, jnp.float32(2), Step.at(0))
    return weight


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("learner.optimizer=adam", 0.8),
        ("learner.optimizer=sgd", 0.6),
        ("learner.optimizer=rmsprop", 1 - 0.1 / 0.1**0.5 - 0.1 / 0.19**0.5),
        ("learner.optimizer=adamw learner.optimizer.weight_decay=1", 0.62),
        ("learner.optimizer={_target_:sgd,momentum:0.5}", 0.5),
        ("learner.optimizer={_target_:adam} learner.adam_eps=2", 0.9),
        ("learner.optimizer._target_=optax.sign_sgd", 0.8),
        ("learner.optimizer=optax:sgd learner.max_grad_norm=1", 0.8),
        ("learner.optimizer={_target_:optax.sgd,_partial_:true,learning_rate:0.01}", 0.96),
        (
            "learner.optimizer={_target_:optax.chain,_args_:[{_target_:optax.clip,max_delta:1},"
            "{_target_:sgd,learning_rate:0.25}]}",
            0.5,
        ),
    ],
)
def test_each_way_to_name_an_optimizer_takes_its_steps(line, expected):
    assert after_two_steps(learner_of(f"learner.lr=0.1 {line}")) == approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("optimizer", "expected", "logs_lr"),
    [
        (optax.sgd, 0.6, True),
        (lambda lr: optax.sgd(2 * lr), 0.2, True),
        (optax.sgd(1.0), -3, False),
    ],
)
def test_python_gives_a_learner_a_function_or_a_transformation(optimizer, expected, logs_lr):
    learner = parts.DQNLearner(learner_of().spaces, parts.Network(), lr=0.1, optimizer=optimizer)
    assert after_two_steps(learner) == approx(expected, rel=1e-5)
    assert ("lr" in learner.schedules(Step.at(0))) == logs_lr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learner.optimizer=adamww", "Did you mean 'adamw'"),
        ("learner.optimizer=optax.lino", "Did you mean 'lion'"),
        ("learner.optimizer=3", "adam, adamw, rmsprop, sgd, or a _target_"),
        ("learner.optimizer.b1=0.5", "or a _target_"),
        ("learner.optimizer={_target_:sgd,momentun:1}", "Did you mean 'momentum'"),
        ("learner.optimizer=optax.clip", "max_delta"),
        ("learner.optimizer=os.getcwd", "must give an Optax transformation"),
        (
            "algo=ppo learner.optimizer={_target_:sgd,learning_rate:1} learner.critic_lr=1",
            "no effect",
        ),
    ],
)
def test_a_mistaken_optimizer_is_refused_before_any_folder_is_made(tmp_path, line, message):
    result = cli(f"train {line}")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not any(tmp_path.iterdir())


def test_a_named_optimizer_shares_a_program_and_a_users_own_is_never_cached():
    line = "learner.optimizer={_target_:optax.lion,b1:0.8}"
    first, second = (setup_of(f"{line} learner.lr={lr}") for lr in (0.1, 0.2))
    assert program_of(first) == program_of(second) != program_of(setup_of(line.replace("8", "7")))
    Path("own_optimizer.py").write_text("import optax\ndef make(lr): return optax.sgd(lr)\n")
    assert is_own_code(first.agent)
    assert not is_own_code(setup_of("learner.optimizer=own_optimizer:make").agent)


@pytest.mark.slow
def test_a_run_with_another_optimizer_and_target_unit_resumes_exactly():
    line = f"{TINY} learner.optimizer=optax.lion learner.target_unit=updates learner.target_every=7"
    stopped = train_until(f"{line} log.every=100", 200)
    rlrun.resume(stopped)
    assert_same_state(stopped, train(line).run_dir)


def updates_of(learner, batch, count):
    """The states before and after each of several updates, within one env step."""
    learn = jax.jit(lambda state: learner.learn(state, batch, KEY, Step.at(1))[0])
    states = [learner.init(KEY)]
    for _ in range(count):
        states.append(learn(states[-1]))
    return states


def largest_change(before, after):
    return max(
        np.abs(a - b).max() for a, b in zip(*map(jax.tree.leaves, (before, after)), strict=True)
    )


CONTINUOUS = batch_of([0, 1], [[0.5, -0.5], [0.1, 0.2]], [1, 2], [1.0, -2])


@pytest.mark.parametrize(
    ("line", "expected"),
    [("", [0.1, 0.1, 0.1]), ("learner.critic_lr=0.02 learner.alpha_lr=0.003", [0.1, 0.02, 0.003])],
)
def test_sacs_actor_critics_and_temperature_each_move_by_their_own_rate(line, expected):
    """Adam's first step has the size of its learning rate."""
    plain = "learner.normalize_value=false learner.initial_alpha=1"
    learner = learner_of(f"algo=sac model.hidden=[] learner.lr=0.1 {plain} {line}", "continuous")
    moved = [
        (state.params, state.training.critics.params, state.training.log_alpha)
        for state in updates_of(learner, CONTINUOUS, 1)
    ]
    assert list(map(largest_change, *moved)) == approx(expected, rel=1e-3)


def test_ppos_critic_moves_by_its_own_rate_which_decays_too():
    learner = learner_of(
        "algo=a2c model.hidden=[] learner.lr=0.1 learner.critic_lr=0.02 learner.adam_eps=1e-9 "
        "learner.lr_decay_steps=2 learner.lr_floor=0 learner.normalize_value=false"
    )
    batch = trajectory([0, 1], [0, 1], [1, 2], [1.0, -2], log_prob=np.log([1 / 3, 1 / 3]))
    before, after = (state.params for state in updates_of(learner, batch, 1))
    moved = [largest_change(before[name], after[name]) for name in ("policy", "value")]
    assert moved == approx([0.05, 0.01], rel=1e-3)


def test_a_warm_up_holds_back_the_actor_and_not_the_critic():
    learner = learner_of(
        "algo=a2c model.hidden=[] learner.lr=0.1 learner.critic_lr=0.02 learner.adam_eps=1e-9 "
        "learner.lr_decay_steps=null learner.lr_warmup_steps=2 learner.normalize_value=false"
    )
    batch = trajectory([0, 1], [0, 1], [1, 2], [1.0, -2], log_prob=np.log([1 / 3, 1 / 3]))
    before, after = (state.params for state in updates_of(learner, batch, 1))
    moved = [largest_change(before[name], after[name]) for name in ("policy", "value")]
    assert moved == approx([0.1 / 4, 0.02], rel=1e-3)
    assert [learner.learning_rate(Step.at(n)) for n in (0, 2, 9)] == approx([0, 0.1, 0.1])


def changes(trees):
    return [bool(largest_change(*pair)) for pair in itertools.pairwise(trees)]


@pytest.mark.parametrize(
    ("unit", "expected"), [("updates", [False, False, True] * 2), ("steps", [False] * 6)]
)
def test_the_target_period_counts_updates_or_env_steps(unit, expected):
    learner = learner_of(f"model.hidden=[] learner.target_every=3 learner.target_unit={unit}")
    states = updates_of(learner, batch_of([0], [0], [1], [1.0]), 6)
    assert changes([state.training.target for state in states]) == expected


def test_td3_delays_its_actor_and_its_targets_with_an_optimizer_that_counts_nothing():
    line = (
        "algo=td3 model.hidden=[] learner.optimizer=sgd learner.lr=0.1 learner.target_unit=updates"
    )
    states = updates_of(learner_of(line, "continuous"), CONTINUOUS, 4)
    assert changes([state.training.critics.params for state in states]) == [True] * 4
    for delayed in zip(
        *((s.params, s.training.target, s.training.critics.target) for s in states), strict=True
    ):
        assert changes(delayed) == [False, True] * 2
