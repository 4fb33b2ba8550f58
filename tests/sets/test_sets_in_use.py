"""From an env with sets to a deployed policy."""

import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import rlrun
from rlrun.tasks.job_shop import JobShop, Shop
from support import set_envs
from support.helpers import (
    FIXED_SCHEDULES,
    TINY,
    assert_same_run,
    assert_same_state,
    cli,
    tensors,
    train,
    train_until,
)

pytestmark = pytest.mark.extras

SMALL = "model.set_size=8 model.set_layers=1 learner.gamma=0.9 env.log_obs=false"
DQN = f"algo=dqn {TINY} {SMALL}"
PPO = f"algo=onppo model.hidden=[16] train.rollout=16 train.steps=256 eval.episodes=3 {SMALL}"
RANDOM = np.random.default_rng(0)


def env(name, **kwargs):
    texts = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=gym env.id=support.set_envs:{name} {' '.join(texts)}"


def exported(run):
    rlrun.export(run, "agent.onnx")
    return onnxruntime.InferenceSession("agent.onnx")


def test_an_agent_of_4_things_evaluates_predicts_and_exports_on_100():
    line = "train.steps=4096 learner.lr=0.01 eval.every=0"
    run = train(f"{env('Best', size=4, least=0)} env.picks=obs {PPO} {line}").run_dir
    large = "+env.kwargs.size=100 +env.kwargs.least=100"
    assert rlrun.evaluate(run, large, episodes=40).mean > 0.4  # Random play gets 0.01.
    agent, session = rlrun.load(run), exported(run)
    sets = [RANDOM.random((count, 3), np.float32) for count in (100, 0, 3, 37)]
    for things, action in zip(sets, agent.predict(sets), strict=True):
        feed = {"obs": things[None], "obs_mask": np.ones((1, len(things)), np.int8)}
        assert agent.predict(things) == agent.predict(tuple(things)) == action
        assert session.run(None, feed)[0] == action
    assert agent.predict(sets[0], mask=np.arange(100) == 71) == 71


@pytest.mark.slow
def test_a_padded_box_with_nan_and_a_mask_takes_any_size_too():
    run = train(f"{env('Best', form='padded', size=4)} env.picks=things {DQN}").run_dir
    assert rlrun.evaluate(run, "+env.kwargs.size=12", episodes=3).lengths == [1, 1, 1]
    obs = set_envs.Best("padded", size=12).reset(seed=1)[0]
    values = rlrun.load(run).q_values(obs)
    np.testing.assert_array_equal(np.isfinite(values), obs["things_mask"])
    feed = {key: obs[key][None] for key in ("things", "things_mask")}
    feed["mask"] = obs["action_mask"][None] > 0
    assert exported(run).run(None, feed)[0] == values.argmax() == rlrun.load(run).predict(obs)


@pytest.mark.slow
def test_a_graph_trains_in_workers_and_exports():
    line = f"{env('Neighbours', size=5)} env.picks=obs {PPO} model.sets=attention env.num_envs=2"
    run = train(line).run_dir
    assert_same_run(run, train(f"{line} env.manager=subprocess").run_dir)
    graph = set_envs.Neighbours(30, 30).reset(seed=0)[0]
    feed = {"obs": graph.nodes, "obs_edges": graph.edges, "obs_edge_links": graph.edge_links}
    feed |= {"obs_mask": np.ones(30, np.int8), "obs_edges_mask": np.ones(60, np.int8)}
    (action,) = exported(run).run(None, {name: array[None] for name, array in feed.items()})
    assert action == rlrun.load(run).predict(graph)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        f"{env('Matching')} env.picks={{0:jobs,1:machines}} {DQN}",
        f"{env('Matching', as_sets=False)} {PPO} model.memory=gru",
    ],
    ids=["two pointers", "plain choices"],
)
def test_no_action_breaks_a_joint_mask(line):
    """The env raises for one that does."""
    run = train(line).run_dir
    matching = set_envs.Matching(9, 5) if "picks" in line else set_envs.Matching(as_sets=False)
    for seed in range(3):
        obs, info = matching.reset(seed=seed)
        mask, episode = info["joint_action_mask"], rlrun.load(run).episode()
        for act in (episode.predict, episode.sample):
            matching.step(act(obs, mask))
    if "picks" in line:
        assert episode.q_values(obs).shape == (len(obs["jobs"]), len(obs["machines"]))
    assert exported(run).get_outputs()[0].shape == ["batch", 2]


@pytest.mark.slow
def test_a_run_makes_room_for_a_set_that_grows_and_still_resumes_exactly(caplog):
    caplog.set_level("INFO")
    line = f"{env('Growing')} {DQN} {FIXED_SCHEDULES} eval.max_steps=200 eval.every=0 log.every=20"
    run = train(line)
    assert "The run compiles larger ones" in caplog.text
    assert rlrun.evaluate(run.run_dir, episodes=1).lengths == [90]
    assert rlrun.evaluate(run.run_dir, episodes=1, against="random", trace="t.csv").lengths == [90]
    # All 90 rows of an episode's last observation are in the replay.
    (flags,) = (x for name, x in tensors(run.run_dir).items() if name.endswith("rows/uint8"))
    assert flags.sum(axis=-1).max() >= 89 + 90
    stopped = train_until(line, 340)
    rlrun.resume(stopped)
    assert_same_state(stopped, run.run_dir)


@pytest.mark.slow
@pytest.mark.parametrize("out", ["data-v0", "data.csv"])
def test_a_rules_episodes_are_recorded_and_cloned(out):
    best = f"{env('Best', size=4)} env.picks=obs"
    result = cli(f"collect {best} --policy support.set_envs:best_of --episodes 200 --out {out}")
    assert result.exit_code == 0, result.output
    where = best if out.endswith("csv") else "env=none eval.episodes=0 eval.from_logs=false"
    run = train(f"{where} algo=bc expert.data_path={out} model.set_size=8 train.steps=2000").run_dir
    assert rlrun.load(run).predict(np.float32([[0.2, 0.1, 0.9]] * 8 + [[0.9, 0.9, 0]])) == 8


@pytest.mark.slow
@pytest.mark.parametrize("algo", [PPO.replace("onppo", "mappo"), DQN.replace("dqn", "qmix")])
def test_each_agent_of_a_team_picks_from_its_own_set(algo):
    run = train(f"env=pettingzoo env.id=support.set_envs:Pickers env.picks=obs {algo}").run_dir
    obs = {"left": RANDOM.random((20, 3)), "right": RANDOM.random((2, 3))}
    masks = {"left": np.arange(20) == 17}
    actions = rlrun.load(run).predict(obs, masks)
    assert (actions["left"], actions["right"] < 2) == (17, True)
    assert rlrun.evaluate(run, "+env.kwargs.size=9", episodes=2).lengths == [1, 1]
    assert len(exported(run).get_inputs()) == 4


@pytest.mark.slow
def test_the_deployed_policy_does_not_ask_for_the_critics_key():
    line = f"{env('Best', form='dicts', size=4)} env.picks=things {PPO} model.critic_only=[secret]"
    run = train(f"{line} addon=rnd").run_dir
    obs = set_envs.Best("dicts", 9, 9).reset(seed=0)[0]
    agent, public = rlrun.load(run), {"things": obs["things"]}
    assert agent.predict(public) == agent.predict(obs)
    with pytest.raises(rlrun.UsageError, match="secret"):
        agent.value(public)
    assert [port.name for port in exported(run).get_inputs()] == ["things", "things_mask"]
    assert cli(f"report {run} --episodes 3").exit_code == 0


@pytest.mark.parametrize(("form", "name"), [("padded", "things"), ("tuple", "obs")])
def test_check_suggests_picks(form, name):
    line = f"{env('Best', form=form, size=4, least=4)} {DQN}"
    assert f"set env.picks={name}." in " ".join(cli(f"check {line}").output.split())


def test_an_env_that_gets_a_row_that_it_lacks_fails_with_that_advice():
    result = cli(f"check {env('Best', size=4)} {DQN}")
    assert (result.exit_code, "set env.picks=obs." in result.output) == (1, True)


def test_the_job_shop_pays_minus_the_makespan():
    shop, zeros = JobShop(2, 2), np.zeros(2, int)
    state = Shop(*map(jnp.array, ([[0, 1], [1, 0]], [[3, 2], [4, 6]], zeros, zeros, zeros, 0)))
    total = 0
    for job in (0, 1, 0, 1):  # Job 0 waits for machine 1 until 4, and job 1 ends at 4 + 6.
        assert shop.action_mask(state)[job]
        state, outcome = shop.step(state, job, None)
        total += outcome.reward
    assert (total, outcome.terminated, state.job_free.tolist()) == (-10, True, [6, 10])


@pytest.mark.slow
def test_an_action_with_choices_to_spare_costs_no_padding():
    run = train(f"{env('Best', size=4, choices=1000)} env.picks=obs {DQN}").run_dir
    assert tensors(run)["obs/value/['rows']"].shape == (4, 4, 3)
    assert rlrun.evaluate(run, "+env.kwargs.size=30", episodes=9).lengths == [1] * 9


@pytest.mark.slow
def test_a_pointer_beside_ordinary_parts_exports():
    line = f"env=simulation env.id=support.set_envs:Dispatch env.picks={{job:jobs}} {PPO}"
    run, jobs = train(line).run_dir, RANDOM.random((20, 3), np.float32)
    mask = (np.arange(20) == 13, np.arange(3) == 1)
    feed = {"jobs": jobs[None], "jobs_mask": np.ones((1, 20), np.int8)}
    job, mode, speed = exported(run).run(None, feed | {"mask": np.concatenate(mask)[None]})
    action = rlrun.load(run).predict({"jobs": jobs}, np.concatenate(mask))
    assert (job, mode) == (action["job"], action["mode"]) == (13, 1)
    assert speed[0] == pytest.approx(action["speed"], abs=1e-4)
