"""An agent keeps the names, the order and the bounds of its numbers, wherever it goes."""

import numpy as np
import pytest

import rlrun
from rlrun import Box, Choices, Continuous, Parts, Spaces
from rlrun.spaces.matching import matched
from support.helpers import TINY, assert_same_run, cli, train, train_until
from support.shop import write_logs

SHOP = "env=gym env.manager=base env.id=support.shop:Shop"
OFFLINE = (
    "env=none expert.data_path=logs.csv model.hidden=[8] buffer.batch_size=8 train.steps=200 "
    "learner.lr=0.02 log.tensorboard=false"
)
ONLINE = {
    "bc": "algo=ppo train.rollout=8 env.num_envs=2 learner.epochs=1 train.steps=64",
    "iql": "algo=sac train.warmup=8 buffer.batch_size=8 buffer.capacity=64 train.steps=64",
}
ROWS = np.float32([[1, 9], [5, 2], [9, 5], [400, -30]])


@pytest.fixture
def clone():
    write_logs()
    return train(f"algo=bc {OFFLINE}").run_dir


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize(("algo", "named"), [("bc", True), ("iql", False)])
def test_a_warm_start_in_a_wider_env_gives_the_same_actions(algo, named):
    write_logs()
    source = train(f"algo={algo} {OFFLINE}").run_dir
    rows = ROWS[: 3 if named else None]
    expected = rlrun.load(source).predict(rows)
    assert 0 <= expected.min() < expected.max() <= 10
    line = f"{SHOP} +env.kwargs.named={named} {ONLINE[algo]} init.from={source} learner.lr=0"
    whole, stopped = train(line).run_dir, train_until(f"{line} log.every=32", 32)
    obs = {"price": rows[:, :1], "stock": rows[:, 1].astype(int), "rain": rows[:, :1]}
    np.testing.assert_allclose(rlrun.load(whole).predict(obs if named else rows), expected, 1e-5)
    assert rlrun.resume(stopped).eval_return == rlrun.evaluate(whole).mean


@pytest.mark.extras
def test_a_run_that_reads_columns_resumes_exactly_and_exports(clone):
    line = f"{SHOP} {ONLINE['bc']} init.from={clone} log.every=32"
    whole, stopped = train(line).run_dir, train_until(line, 32)
    rlrun.resume(stopped)
    assert_same_run(stopped, whole)
    assert "price float32[batch, 1]" in cli(f"export {whole} --out shop.onnx").stdout


@pytest.mark.extras
def test_an_evaluation_goes_by_name_or_else_shows_the_order(clone, caplog):
    for named in ("true", "false"):
        caplog.clear()
        found = rlrun.evaluate(clone, f"{SHOP} +env.kwargs.named={named}", episodes=1)
        expected = rlrun.load(clone).predict([found.info["price"], found.info["stock"]])
        assert found.mean == pytest.approx(expected[0], rel=1e-5)
        assert ("taken as 0: price, 1: stock" in caplog.text) == (named == "false")


@pytest.mark.extras
def test_predict_takes_a_row_by_its_names(clone):
    agent = rlrun.load(clone)
    assert agent.predict({"Stock": 9, "day": 3, "obs_price": 1}) == agent.predict(ROWS[0])
    columns = {"stock": ROWS[:, 1], "price": ROWS[:, 0]}
    np.testing.assert_array_equal(agent.predict(columns), agent.predict(ROWS))
    with pytest.raises(rlrun.UsageError, match="lacks 'stock'"):
        agent.predict({"price": 1})


def test_a_number_that_is_not_finite_is_refused():
    agent = rlrun.load(train(TINY).run_dir)
    for method in (agent.predict, agent.sample, agent.q_values, agent.episode().predict):
        for bad in (np.nan, -np.inf, 1e39):
            with pytest.raises(rlrun.UsageError, match=r"at \[1, 2\].*finite"):
                method([[0.0] * 4, [0, 0, bad, 0]])


def box(low, high, **more):
    return Continuous(*(tuple(map(float, np.ravel(b))) for b in (low, high)), np.shape(low), **more)


def by_key(**parts):
    return Parts(tuple(parts.values()), tuple(parts))


def decoded(own, env, action, masked=False):
    spaces = matched(Spaces(Box((1,)), own), Spaces(Box((1,)), env, masked))
    return spaces.action.decode(np.array(action))


@pytest.mark.parametrize(
    ("own", "env", "action", "expected"),
    [
        (box([0], [10]), box([-100], [100]), [0.8], [9]),
        (box([0], [10]), box([0], [6]), [0.8], [6]),
        (box([0], [10]), box([-np.inf], [np.inf]), [1.5], [10]),
        (box([-np.inf], [np.inf]), box([0], [100]), [7.0], [7]),
        (
            box([0, 0], [1, 10], names=("fan", "Heat")),
            by_key(heat=box([0], [50]), fan=box([0], [50])),
            [1, 0],
            {"fan": [1], "heat": [5]},
        ),
        (
            box([0, 0], [1, 10], names=("fan", "heat")),
            box([0, 0], [20, 2], names=("heat", "fan")),
            [1, 0],
            [1, 5],
        ),
        (
            by_key(a=Choices.of(2), b=Choices.of(3)),
            by_key(b=Choices.of(3), a=Choices.of(2)),
            [1, 2],
            {"a": 1, "b": 2},
        ),
        (Choices((2,), (1,), (), names=("",)), Choices.of(4), [1], 2),
    ],
)
def test_an_action_means_what_it_meant(own, env, action, expected):
    np.testing.assert_equal(decoded(own, env, action), expected)


@pytest.mark.parametrize(
    ("own", "env", "masked"),
    [
        (Choices((3,), (-1,), ()), Choices.of(3), False),
        (Choices.of(2), Choices.of(3), False),
        (Choices((2,), (1,), (), names=("",)), Choices.of(4), True),
        (box([0], [1]), box([2], [3]), False),
        (box([0], [1]), Choices.of(2), False),
        (by_key(a=Choices.of(2)), by_key(b=Choices.of(2)), False),
        (by_key(a=Choices.of(2), b=Choices.of(2)), by_key(b=Choices.of(2), a=Choices.of(2)), True),
    ],
)
def test_actions_that_would_change_their_meaning_are_refused(own, env, masked):
    with pytest.raises(rlrun.UsageError, match="does not fit the env"):
        decoded(own, env, [0], masked)


def test_an_observation_keeps_its_order_and_its_scale():
    own = by_key(a=Box((2,), "uint8", 1 / 255), b=Box((2,)))
    env = by_key(b=Box((2,)), a=Box((2,), "uint8", 1 / 7))
    assert matched(Spaces(own, Choices.of(2)), Spaces(env, Choices.of(2))).obs == own
    table = Box((3,), names=("b_1", "a_0", "b_0"))
    spaces = matched(Spaces(table, Choices.of(2)), Spaces(env, Choices.of(2)))
    value = {"['a']": np.uint8([[1, 2]]), "['b']": np.float32([[3, 4]])}
    assert spaces.as_seen(value, np).tolist() == [[4, 1, 3]]
    with pytest.raises(rlrun.UsageError, match="has no 'c' among b_0, b_1, a_0, a_1"):
        matched(Spaces(Box((1,), names=("c",)), Choices.of(2)), Spaces(env, Choices.of(2)))
