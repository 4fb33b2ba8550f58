import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.ops import losses
from support.batches import learner_of, trajectory, with_methods
from support.helpers import approx, assert_same_state, cli, jax_env, tensors, train

pytestmark = pytest.mark.extras

QUICK = "expert.data_path=log.csv model.hidden=[32] buffer.batch_size=32 log.tensorboard=false"
IQL = f"algo=iql {QUICK} learner.lr=0.01 learner.tau=0.1 learner.lr_decay_steps=1000"


def write_log(rows):
    lines = [",".join(map(str, row)) for row in rows]
    Path("log.csv").write_text("\n".join(["obs,action,reward,terminated,next_obs", *lines]))


def test_the_formulas_of_iql():
    assert losses.expectile_loss(jnp.array([-2.0, 3.0]), 0.8).tolist() == approx([0.8, 7.2])
    weights = losses.advantage_weights(jnp.array([-10.0, 0, 10, 60]), 2, 100)
    assert weights.tolist() == approx([np.exp(-1), 1, np.e, 100], rel=1e-5)


@pytest.mark.slow
def test_iql_joins_pieces_of_episodes_where_the_clone_follows_the_habit():
    # From each cell of S..G, the logs go left twice as often as right, and no row follows another.
    left = [(cell, 3, 0, 0, max(cell - 1, 0)) for cell in (0, 2, 1)]
    write_log([*left, *left, (2, 1, 1, 1, 3), (1, 1, 0, 0, 2), (0, 1, 0, 0, 1)])
    maze = "env=maze env.kwargs.layout=[S..G] train.steps=1000"
    assert train(f"{maze} {IQL} learner.gamma=0.8").eval_return == 1
    assert train(f"{maze} algo=bc {QUICK}").eval_return == 0


def test_rebrac_pays_for_leaving_the_datas_actions():
    line = "algo=rebrac learner.gamma=0.5 learner.critic_penalty=3"
    learner = with_methods(
        learner_of(line, "continuous"),
        target_action=lambda *_: jnp.array([[0.5, 0.0]]),
        q_values=lambda *_: jnp.array([[10.0], [8.0]]),
    )
    state = jax.eval_shape(learner.init, jax.random.key(0))
    for cut, distance in [(False, 0.5**2 + 1), (True, 0)]:
        batch = trajectory([0, 1], [[0.0, 0.0], [0.0, 1.0]], [1, 2], [4, 100], truncated=[cut, 0])
        target = learner.td_target(state, learner.n_step_transition(batch), None)
        assert target[0] == approx(4 + 0.5 * (8 - 3 * 4 * distance))


@pytest.mark.slow
def test_a_run_needs_no_env_keeps_no_copy_and_notices_a_changed_dataset(monkeypatch):
    rows = [(100 + n % 7, n % 3, n % 3 == 1, 1, 0) for n in range(2100)]
    write_log(rows)
    whole, half = train(f"{IQL} train.steps=400"), train(f"{IQL} train.steps=200")
    assert whole.eval_return == approx(1, abs=1e-3)  # As its logs show.
    assert rlrun.load(whole.run_dir).predict([103]) == 1
    saved = tensors(whole.run_dir)
    assert all(2100 not in tensor.shape for tensor in saved.values())
    assert not list(whole.run_dir.glob("*.safetensors"))
    moments = tensors(whole.run_dir, prefix="actor/obs_moments")
    (mean,) = [tensor for name, tensor in moments.items() if name.endswith("mean")]
    assert mean == approx(103, abs=1e-3)
    assert len(json.loads((whole.run_dir / "dataset.json").read_text())["sha256"]) == 64

    write_log(rows[:-1])
    result = cli(f"resume {half.run_dir} train.steps=400")
    assert result.exit_code == 2 and "has changed since this run began" in result.stderr
    write_log(rows)
    folders = whole.run_dir.resolve(), half.run_dir.resolve()
    monkeypatch.chdir("runs")
    rlrun.resume(folders[1], "train.steps=400")
    assert_same_state(*folders)


@pytest.mark.slow
@pytest.mark.parametrize(("offline", "online"), [("iql", "sac"), ("rebrac", "td3")])
def test_an_offline_run_goes_on_online(offline, online):
    write_log([(0, action, -abs(action - 0.5), 1, 0) for action in np.linspace(-1, 1, 41)])
    env = f"{jax_env('Constant')} +env.kwargs.continuous=true"
    first = train(f"{env} algo={offline} {QUICK} learner.lr=0.01 train.steps=600").run_dir
    later = train(f"{env} algo={online} model.hidden=[32] init.from={first} train.steps=1").run_dir
    assert rlrun.load(later).predict(0) == rlrun.load(first).predict(0) == approx([0.5], abs=0.15)


def test_training_steps_no_env():
    write_log([(10, 0, 1, 1, 11)])
    Path("broken.py").write_text(
        "from support.jax_envs import Count3, rlrun\n"
        "@rlrun.component\n"
        "class Unpayable(Count3):\n"
        "    def step(self, *arguments):\n"
        "        state, outcome = super().step(*arguments)\n"
        "        return state, outcome._replace(reward=float('nan'))\n"
    )
    env = "env=gym env.manager=jax env._target_=broken:Unpayable eval.episodes=0"
    assert train(f"{env} algo=bc {QUICK} train.steps=20").updates == 20
