"""Memory as a user meets it: in a loaded agent, with other options, and where it is refused."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from support.helpers import TINY, assert_same_state, cli, gym_env, train

CHAIN = (
    "env=memorychain preset=none env.kwargs.length=4 algo=onppo model.memory_size=16 "
    "model.hidden=[16] train.rollout=16 learner.lr=0.01 learner.epochs=2 learner.minibatches=2 "
    "train.steps=8000 eval.episodes=100 log.tensorboard=false"
)
REMEMBERS = f"{TINY} model.memory=lstm model.memory_size=4 buffer.sequence_length=3"
CUES = np.float32([[1, 0, 0], [0, 1, 0]])
BLANK, QUESTION = np.zeros((2, 3), "float32"), np.float32([[0, 0, 1]] * 2)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(f"{CHAIN} model.memory=gru run_dir={tmp_path_factory.mktemp('chain')}")


@pytest.mark.slow
def test_it_recalls_a_cue_and_its_control_guesses(run):
    assert run.eval_return == 1 == rlrun.evaluate(run.run_dir, "env.manager=base").mean
    assert train(CHAIN).eval_return < 0.3


@pytest.mark.slow
def test_an_episode_carries_the_memory_and_the_plain_agent_points_to_it(run):
    agent = rlrun.load(run.run_dir)
    with pytest.raises(rlrun.UsageError, match=r"agent\.episode\(\)"):
        agent.predict(CUES[0])
    batch, alone = agent.episode(), [agent.episode(), agent.episode()]
    for obs in (CUES, BLANK, BLANK, BLANK, QUESTION):
        values = batch.value(obs)  # Asking for a value first takes no step of its own.
        actions = batch.predict(obs)
        np.testing.assert_allclose(
            [e.value(x) for e, x in zip(alone, obs, strict=True)], values, atol=1e-5
        )
    assert actions.tolist() == [0, 1]
    with pytest.raises(rlrun.UsageError, match="began with a batch of 2"):
        batch.predict(CUES[0])


@pytest.mark.extras
def test_the_exported_file_and_a_collected_dataset_remember_too(run):
    import onnxruntime

    rlrun.export(run.run_dir, "agent.onnx")
    session = onnxruntime.InferenceSession("agent.onnx")
    state = np.zeros((2, session.get_inputs()[1].shape[1]), "float32")
    for obs in (CUES, BLANK, BLANK, BLANK, QUESTION):
        action, state = session.run(["action", "next_state"], {"obs": obs, "state": state})
    assert action.tolist() == [0, 1]
    assert "mean return 1)" in cli(f"collect {run.run_dir} --episodes 12 --out data").stdout


@pytest.mark.slow
def test_an_agent_that_reads_the_reward_asks_for_it():
    agent = rlrun.load(train(f"{REMEMBERS} model.previous_reward=true").run_dir)
    values = []
    for reward in (0, 5):
        episode = agent.episode()
        episode.predict(np.ones(4))
        with pytest.raises(rlrun.UsageError, match="add_reward"):
            episode.predict(np.ones(4))
        episode.add_reward(reward)
        values.append(episode.q_values(np.ones(4)))
    assert (values[0] != values[1]).all()


@pytest.mark.slow
def test_it_crosses_with_images_dicts_add_ons_and_workers_and_resumes_within_an_episode():
    line = (
        f"{REMEMBERS} {gym_env('nested')} model.conv=[[2,3,2]] addon=icm train.rollout=1 "
        "buffer=prioritized buffer.beta_steps=50 policy.eps_decay_steps=50 "
        "learner.lr_decay_steps=80 train.steps=80"
    )
    whole, half = train(line), train(f"{line} train.steps=60 env.manager=subprocess")
    assert rlrun.resume(half.run_dir, "train.steps=80").updates == whole.updates > 0
    assert_same_state(whole.run_dir, half.run_dir)


@pytest.mark.slow
@pytest.mark.extras
def test_it_is_filmed():
    run = train(f"{REMEMBERS} env=maze train.steps=16").run_dir
    assert json.loads(cli(f"eval {run} --json --video clip.gif").stdout)["lengths"]
    assert Path("clip.gif").stat().st_size


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("env=maze algo=qsigma model.memory=gru", "table"),
        ("model.memory=rnn", "none, gru, lstm, or a Flax cell"),
        ("model.memory=flax.linen:Dense", "RNNCellBase"),
        ("preset=none model.memory=gru buffer.capacity=40", "buffer.capacity must be at least"),
    ],
)
def test_what_cannot_remember_is_refused_with_the_reason(line, reason):
    result = cli(f"check {line}")
    assert result.exit_code == 2 and reason in result.stderr
