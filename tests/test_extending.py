"""A user's own parts, from a folder of their own."""

import inspect
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import rlrun
from rlrun import parts
from rlrun.assembly.build import Builder
from rlrun.conformance.fixture import Subject
from rlrun.conformance.suite import conform
from support.batches import batch_of
from support.helpers import (
    REPO,
    TINY,
    approx,
    assert_same_state,
    cli,
    config_of,
    finish,
    setup_of,
    start,
)


@pytest.fixture(autouse=True)
def users_folder(empty_folder):
    shutil.copytree(REPO / "examples/extend", ".", dirs_exist_ok=True)


def agent_of(line):
    config = config_of(f"preset=none {line}", config_dirs=[Path("conf")])
    return jax.device_put(Builder(1).setup(config).agent)


def test_every_public_name_exists_and_is_documented():
    page = (REPO / "docs/extending.md").read_text()
    assert [name for name in parts.__all__ if f"`{name}" not in page] == []
    assert all(getattr(parts, name) for name in parts.__all__)


def test_mellowmax_averages_over_the_legal_choices():
    learner = agent_of("env=maze learner=mellowmax learner.omega=2 learner.gamma=0.5").learner
    batch = batch_of([0], [0], [1], [1.0], next_mask=[[[False, True, True, False]]])
    values = np.log([[[100.0, 1, 7, 100]]]) / 2
    target = learner.td_target(learner.n_step_transition(batch), values, values)
    np.testing.assert_allclose(target, [[1 + 0.5 * np.log(4) / 2]], rtol=1e-6)


def test_the_policy_explores_only_the_runner_up():
    values, mask = np.tile([9.0, 3, 2, 1], (4000, 1, 1)), np.tile([0, 1, 1, 1], (4000, 1, 1)) == 1
    action = (
        agent_of("policy=runner_up").policy.sample(values, mask, jax.random.key(0), None).action
    )
    shares = np.bincount(action.ravel(), minlength=4) / 4000
    np.testing.assert_allclose(shares, [0, 0.9, 0.1, 0], atol=0.02)


@pytest.mark.slow
def test_the_buffer_puts_the_newest_step_in_every_batch():
    agent = agent_of("buffer=combined buffer.capacity=400")
    blank, add = agent.blank_transitions(), jax.jit(agent.buffer.add)
    ring = agent.buffer.init(blank)
    for number in range(150):
        ring = add(ring, blank._replace(reward=blank.reward + number))
    rewards = agent.buffer.sample(ring, 1, jax.random.key(0), None).window.reward
    assert rewards[0] == 149 and 50 <= rewards.min() < 70


@pytest.mark.slow
def test_all_the_parts_together_learn_sweep_and_resume_from_another_folder(tmp_path):
    line = "train --config-dir conf env=catch algo=mine policy.eps=0.5 eval.every=0 log.every=1000"
    finish(start(f"{line} -m learner.omega=10,20 train.steps=8000 run_dir=sweep"))
    finish(start(f"resume {tmp_path}/sweep train.steps=16000", cwd=tmp_path / "conf"))
    whole = rlrun.train(
        [*line.split()[3:], "learner.omega=20", "train.steps=16000", "checkpoint.every=10000"],
        config_dir="conf",
    )
    assert whole.eval_return == 1
    assert_same_state("sweep/1_learner.omega=20", whole.run_dir)


def write_part(base, body):
    header = "import jax\nimport rlrun\nfrom rlrun import parts\nCALLS = []\n@rlrun.component\n"
    Path("mine.py").write_text(f"{header}class Mine({base}):\n    {body}\n")


def test_a_part_that_lacks_a_member_is_refused_by_name():
    write_part("", "def predict(self, output, mask): ...")
    result = cli("train policy._target_=mine:Mine")
    assert result.exit_code == 2
    assert "lacks sample, schedules" in result.stderr and not Path("runs").exists()


def test_munchausen_targets_do_not_pass_over_a_users_own():
    write_part("parts.DQNLearner", "def td_target(self, transition, next_q, selector): ...")
    result = cli("train learner._target_=mine:Mine learner.munchausen=true")
    assert result.exit_code == 2 and "td_target of Mine" in result.stderr


@pytest.mark.parametrize(("method", "munchausen"), [("td_target", None), ("td_loss", 0.9)])
def test_a_presets_munchausen_targets_give_way_to_a_users_own(method, munchausen):
    write_part("parts.DQNLearner", f"def {method}(self, *arguments): ...")
    setup = setup_of("env=mountaincar algo=dqn learner._target_=mine:Mine")
    assert setup.agent.learner.munchausen == munchausen


def test_check_finds_a_mistake_in_a_loss_and_shows_its_line():
    write_part("parts.DQNLearner", "def td_loss(self, q, target): return q.no_such_thing")
    result = cli("check learner._target_=mine:Mine")
    assert result.exit_code == 1
    assert "mine.py" in result.stderr and "no_such_thing" in result.stderr


@pytest.mark.slow
def test_a_list_in_a_users_part_works_in_a_sweep():
    write_part("parts.EpsGreedy", "levels: list[int] = None")
    result = cli(f"train -m {TINY} policy._target_=mine:Mine policy.levels=[1,2] seed=0,1")
    assert "2 of 2 runs finished" in result.stdout


def first_failure(override):
    return next(str(case) for case, error in conform(Subject([override])) if error)


def failures(line):
    result = cli(f"conform buffer=deque {line}")  # That buffer has one loop, and so fewer checks.
    assert result.exit_code == 1
    return [line for line in result.stdout.splitlines() if line.startswith("FAILED")]


@pytest.mark.slow
def test_conform_catches_a_loss_with_the_wrong_sign():
    write_part("parts.DQNLearner", "def td_target(self, step, *_): return -step.reward[:, None]")
    assert "learns the probe (discrete" in first_failure("learner._target_=mine:Mine")


@pytest.mark.slow
def test_conform_catches_a_policy_that_ignores_the_mask():
    body = (
        "def sample(self, output, mask, *more): return super().sample(output, mask | True, *more)"
    )
    write_part("parts.EpsGreedy", body)
    assert "learns the probe (masked" in first_failure("policy._target_=mine:Mine")


@pytest.mark.slow
def test_conform_catches_state_outside_the_checkpoint_and_calls_to_the_host():
    body = """def eps(self, step):
        jax.debug.callback(lambda: None)
        CALLS.append(None)
        return 0.2 + 0.7 / len(CALLS)"""
    write_part("parts.EpsGreedy", body)
    found = [line.split()[1] for line in failures("policy._target_=mine:Mine")]
    assert found[:3] == ["repeats", "resumes", "lowers"]
    assert set(found[3:]) == {"resumes"}  # With memory, and on the other probes.


def test_conform_refuses_another_env():
    result = cli("conform env=cartpole")
    assert (result.exit_code, "Drop env" in result.stderr) == (2, True)


@pytest.mark.slow
def test_the_kl_penalty_joins_ppos_loss_and_its_metrics():
    line = "env=cue algo=ppo model.hidden=[] learner.clip=null learner.value_coef=0"
    learner = agent_of(f"{line} learner=kl_penalty learner.kl_coef=3").learner
    params = jax.tree.map(np.zeros_like, learner.init(jax.random.key(0)).params)
    # A uniform policy, on an action that had the probability 2/3: the ratio is 1/2.
    batch = batch_of([0], [0], [1], [0], log_prob=np.log([2 / 3]))
    zeros = np.zeros((1, 1))
    loss, found = learner.loss(params, parts.Minibatch.of(batch, zeros, zeros, batch.valid))
    assert (loss, found["kl_penalty"]) == approx((3 * (0.5 - 1 + np.log(2)),) * 2, rel=1e-5)


def test_the_count_bonus_falls_with_the_root_of_the_count():
    (addon,) = agent_of("env=cue addon=counts addon.scale=6").addons
    state, batch = (
        addon.init(jax.random.key(0)),
        batch_of([0] * 5, [0] * 5, [1, 1, 1, 1, 2], [1] * 5),
    )
    state, rewritten, _ = addon.rewrite(state, batch, None)
    assert rewritten.window.reward.ravel().tolist() == [1 + 3] * 4 + [1 + 6]
    assert state["counts"].sum() == 5


@pytest.mark.parametrize("file", sorted((REPO / "examples").rglob("*.py")), ids=lambda f: f.name)
def test_an_example_uses_public_imports_only(file):
    assert set(re.findall(r"^(?:from|import) rlrun.*", file.read_text(), re.MULTILINE)) <= {
        "import rlrun",
        "from rlrun import parts",
    }


def test_every_public_class_and_function_has_a_docstring_of_its_own():
    public = [getattr(m, name) for m in (rlrun, parts) for name in m.__all__]
    documented = [thing for thing in public if inspect.isclass(thing) or inspect.isfunction(thing)]
    # A dataclass without a docstring gets its signature as one.
    assert [
        t for t in documented if (t.__doc__ or "x(").partition("(")[0] in ("x", t.__name__)
    ] == []
