"""Games from each library, trained, judged and deployed."""

import numpy as np
import onnxruntime
import pytest

import rlrun
from support import games
from support.helpers import (
    assert_same_run,
    assert_same_state,
    cli,
    config_of,
    metrics,
    result_of,
    train,
    train_until,
)

pytestmark = pytest.mark.extras

NIM = "env=pettingzoo env.id=support.games:Nim env.manager=base"
SMALL = "model.hidden=[32] env.num_envs=4 eval.episodes=4 eval.choice_episodes=4"
PPO = f"algo=onppo {SMALL} train.rollout=16 learner.lr=0.01 learner.magnet_steps=500"
DQN = f"algo=dqn {SMALL} learner.lr=0.01 learner.target_every=100 train.warmup=100"


@pytest.mark.parametrize(
    "algo", [DQN, pytest.param(PPO, marks=pytest.mark.slow)], ids=["dqn", "ppo"]
)
def test_it_learns_perfect_play_with_double_moves_and_shows_that(algo):
    opponents = "eval.opponents=[random,earlier,support.games:perfect_nim]"
    result = cli(f"train {NIM} {algo} train.steps=8192 eval.every=4096 {opponents} run_dir=run")
    assert result.exit_code == 0, result.output
    agent = rlrun.load("run")
    for left in range(1, 13):
        take = agent.predict(left, np.arange(3) < left)
        assert games.after_taking(left, take) == games.nim_value(left), left
    # Perfect players each win from the same seat.
    even = {"wins": 0.5, "draws": 0, "losses": 0.5, "mean": 0}
    assert result_of("run")["opponents"]["support.games:perfect_nim"].items() >= even.items()
    assert "Against support.games:perfect_nim: 50% won, 0% drawn and 50% lost" in result.stdout
    assert {"eval/against/random/wins", "eval/against/earlier/losses"} <= metrics("run")[-1].keys()
    found = rlrun.evaluate("run", against="run", episodes=6)
    assert found.opponents["run"].items() >= even.items()
    assert (found.against.won, found.against.lost, found.returns[:2]) == (0.5, 0.5, [1, -1])
    assert agent.probabilities(2, [1, 1, 0]).tolist() == pytest.approx([0, 1, 0], abs=0.1)


@pytest.mark.slow
def test_a_player_that_loses_gets_a_warning():
    line = f"{NIM} {PPO} learner.lr=0 train.steps=64 eval.opponents=[support.games:perfect_nim]"
    assert "loses_to_opponent" in [each["code"] for each in train(line).warnings]


@pytest.mark.slow
@pytest.mark.parametrize("algo", [f"{PPO} model.memory=gru", f"{DQN} learner.n_step=2"])
def test_self_play_resumes_exactly_and_with_any_workers(algo):
    line = f"{NIM} env.manager=subprocess +env.kwargs.limit=5 {algo} train.steps=640"
    line += " eval.every=128 log.every=64"
    whole, stopped = train(line).run_dir, train_until(line, 300)
    rlrun.resume(stopped)
    assert_same_run(stopped, whole)
    assert_same_state(train(f"{line} env.num_workers=1").run_dir, whole)


@pytest.mark.slow
def test_moves_at_once_reach_the_mixed_equilibrium_and_export_it():
    line = "env=pettingzoo env.id=support.games:RockPaperScissors algo=onppo model.hidden=[16]"
    run = train(
        f"{line} train.steps=100000 learner.lr=0.01 learner.magnet_steps=4000 eval.every=0"
    ).run_dir
    config = config_of("", config_file=run / "config.yaml")
    assert (config.env.in_turns, config.eval.deterministic) == (True, False)
    chances = rlrun.load(run).probabilities(0)
    assert chances.tolist() == pytest.approx([0.25, 0.5, 0.25], abs=0.06)
    rlrun.export(run, "agent.onnx")
    session = onnxruntime.InferenceSession("agent.onnx")
    np.testing.assert_allclose(session.run(["probabilities"], {"obs": [0]})[0][0], chances, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        f"env=openspiel env.id=kuhn_poker +env.kwargs.players=3 {PPO}",
        f"env=openspiel env.id=matrix_rps {PPO}",
        f"env=pettingzoo env.id=pettingzoo.classic.connect_four_v3:env {DQN}",
        f"env=pgx env.id=tic_tac_toe algo=alphazero {SMALL} buffer.batch_size=8",
    ],
    ids=lambda line: line.split()[1],
)
def test_a_librarys_game_trains_plays_and_exports(line):
    run = train(f"{line} train.steps=256").run_dir
    match = rlrun.evaluate(run, episodes=6, trace="trace.csv").opponents["random"]
    assert match["wins"] + match["draws"] + match["losses"] == pytest.approx(1)
    assert cli(f"report {run} --episodes 4").exit_code == 0
    rlrun.export(run, "agent.onnx")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{NIM} algo=alphazero", "a JAX game of perfect information"),
        ("env=pgx env.id=kuhn_poker algo=alphazero", "a JAX game of perfect information"),
        (f"{NIM} algo=mappo", "this env is a turn-based game"),
        (f"{NIM} algo=pg", "algo=pg does not work with a turn-based game"),
        (f"{NIM} eval.opponents=[nowhere]", "nowhere"),
        (
            f"{NIM} env.wrappers=[{{_target_:FrameStackObservation,stack_size:2}}]",
            "all the players",
        ),
        ("env=openspiel env.id=kuhn_pokr", "Did you mean 'kuhn_poker'"),
        ("env=cartpole eval.opponents=[random]", "needs a turn-based game"),
    ],
)
def test_what_cannot_work_is_refused(line, message):
    result = cli(f"check {line}")
    assert result.exit_code == 2
    assert message in " ".join(result.output.split())
