"""A user's own `VectorEnv`, in each of Gymnasium's autoreset modes."""

import numpy as np
import pytest

import rlrun
from support.helpers import TINY, agent_and_state, cli, history, metrics, train

COUNTERS = f"env=gym env.id=support.simulators:Counters algo=dqn {TINY} env.num_envs=3"
MODES = ["NEXT_STEP", "SAME_STEP", "DISABLED"]


@pytest.mark.parametrize("mode", MODES)
def test_the_replay_holds_true_final_observations_and_no_reset(mode):
    run = train(f"{COUNTERS} +env.kwargs.mode={mode} train.steps=120 log.every=120").run_dir
    ring = agent_and_state(run)[1].buffer
    for env in range(3):
        steps, length = history(getattr(ring, "ring", ring), env), env + 2
        is_real = np.ones(40, bool) if steps.is_reset is None else ~steps.is_reset
        expected = np.arange(is_real.sum()) % length
        assert steps.obs.value[is_real, 0].tolist() == expected.tolist()
        assert steps.next_obs.value[is_real, 0].tolist() == (expected + 1).tolist()
        assert steps.truncated[is_real].tolist() == (expected == length - 1).tolist()
        assert (steps.reward[is_real] == 1).all()
    row = next(row for row in metrics(run) if "train/return" in row)
    assert 2 < row["train/return"] == row["train/length"] < 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "algo=dqn train.warmup=99 learner.target_every=60 learner.n_step=3",
        "algo=onppo train.rollout=8",
    ],
)
def test_nothing_is_learnt_from_a_step_that_resets(line):
    """Each state is worth 2. Learning that a final one leads to a start for nothing gives less."""
    run = train(
        f"env=gym env.id=support.simulators:Counters env.num_envs=3 {line} model.hidden=[32] "
        "learner.gamma=0.5 learner.lr=0.01 train.steps=6000"
    ).run_dir
    agent = rlrun.load(run, "last")
    value = agent.value if "ppo" in line else lambda count: agent.q_values(count).max()
    assert [value(count) for count in (2, 3)] == pytest.approx([2, 2], abs=0.35)


@pytest.mark.parametrize(("mode", "claims"), [("SAME_STEP", "NEXT_STEP"), MODES[:2]])
def test_a_wrong_declaration_is_refused(mode, claims):
    result = cli(f"check {COUNTERS} +env.kwargs.mode={mode} +env.kwargs.claims={claims}")
    assert result.exit_code == 2
    assert "Declare the true one" in " ".join(result.output.split())


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_gymnasiums_own_vector_env_trains_with_its_masks_and_resumes(mode):
    line = f"env=gym env.id=support.simulators:vector_walk +env.kwargs.mode={mode} algo=dqn {TINY}"
    run = train(line).run_dir
    assert agent_and_state(run)[0].spaces.masked
    assert rlrun.resume(run, ["train.steps=800"]).steps == 800
