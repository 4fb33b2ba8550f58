"""ReBRAC's penalty follows how varied the data's actions are."""

from pathlib import Path

import numpy as np
import pytest

import rlrun
from support.helpers import metrics, train

pytestmark = pytest.mark.slow

LINE = (
    "algo=rebrac expert.data_path=logs.csv model.hidden=[32] learner.lr=0.01 train.steps=600 "
    "buffer.batch_size=64 log.every=100 log.tensorboard=false"
)
OBS = np.linspace(-1, 1, 600)


def trained_on(actions, rewards):
    rows = [f"{o},{a},{r},1" for o, a, r in zip(OBS, actions, rewards, strict=True)]
    Path("logs.csv").write_text("\n".join(["obs,action,reward,terminated", *rows]))
    run = train(LINE).run_dir
    penalties = [row.get("train/actor_penalty") for row in metrics(run) if "train/loss" in row]
    return rlrun.load(run).predict(OBS[60:-60, None])[:, 0], penalties


def test_it_clones_an_expert_whose_data_says_nothing_of_other_actions():
    # The reward rises with the observation, and so seems to rise with the action too.
    actions, _ = trained_on(OBS, OBS)
    assert np.abs(actions - OBS[60:-60]).mean() < 0.03


def test_it_is_free_to_improve_on_random_actions():
    tried = np.random.default_rng(0).uniform(-1, 1, len(OBS))
    actions, penalties = trained_on(tried, -((tried - 0.7 * OBS) ** 2))
    assert penalties == pytest.approx([0.01] * len(penalties))
    assert np.abs(actions - 0.7 * OBS[60:-60]).mean() < 0.1
