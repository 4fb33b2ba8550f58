"""Stores small interrupted runs of the present format: python tests/make_fixtures.py

Run it once for a new format version, with the release itself. The folders of earlier versions never
change. Beside each run, `known.json` has what it answers as it is, and once it has been resumed.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.files import FORMAT_VERSION
from rlrun.spaces.kinds import Choices, nest
from support.helpers import REPO, cli, train_until
from support.stored_runs import answers

# A high rate, so that one wrong update shows.
SMALL = (
    "preset=none model.hidden=[4] learner.lr=0.02 train.steps=96 eval.episodes=2 eval.max_steps=12 "
    "eval.every=48 eval.random_play=false log.every=48 log.tensorboard=false"
)
REPLAY = "env.num_envs=2 train.warmup=16 buffer.capacity=40 buffer.batch_size=4"
ROLLOUT = "env.num_envs=2 train.rollout=8 learner.epochs=2 learner.minibatches=2"
CRITICS = "learner.critic_hidden=[4]"
OFFLINE = "buffer.batch_size=4 eval.episodes=0"
MEMORY = "model.memory=gru model.memory_size=4 buffer.sequence_length=4 buffer.burn_in=2"
RUNS = {
    "ppo": f"env=moving algo=ppo env.normalize_reward=true {ROLLOUT}",
    "ppo_memory": f"env=cartpolenovel algo=ppo model.memory=gru model.memory_size=4 {ROLLOUT}",
    "pg": "env=cue env.kwargs.kind=continuous algo=pg env.num_envs=2 train.rollout=8",
    "sac": f"env=gym env.id=Pendulum-v1 env.manager=base algo=sac {REPLAY} {CRITICS}",
    "crossq": f"env=pendulum algo=crossq {REPLAY} {CRITICS}",
    "c51": f"env=cartpole algo=c51 learner.atoms=5 {REPLAY}",
    "r2d2": (
        "env=memorychain algo=r2d2 model.memory_size=4 buffer.sequence_length=4 buffer.burn_in=2 "
        f"learner.n_step=2 {REPLAY}"
    ),
    "mappo": f"env=twostep algo=mappo {ROLLOUT}",
    "qmix": f"env=twostep algo=qmix {REPLAY}",
    "hindsight": f"env=bitflip env.kwargs.bits=3 algo=dqn buffer=her {REPLAY}",
    "images": (
        f"env=gym env.id=blinking:Blinking env.manager=base algo=dqn model.conv=[[2,3,2]] {REPLAY}"
    ),
    "addons": (
        "env=cartpole algo=dqn addon=[icm,rnd] addon.icm.hidden=4 addon.icm.features=4 "
        f"addon.rnd.features=4 model.activation=tanh {REPLAY}"
    ),
    "sqil": f"env=cartpole algo=sqil expert.policy=random expert.episodes=2 {REPLAY}",
    "iql": f"algo=iql expert.data_path=logs.csv {OFFLINE} {CRITICS}",
    "rebrac": f"algo=rebrac expert.data_path=logs.csv {OFFLINE} {CRITICS}",
    "bc": f"env=pendulum algo=bc expert.data_path=swings-v0 {OFFLINE}",
    "bc_memory": f"algo=bc env=none expert.data_path=logs.csv {OFFLINE} {MEMORY}",
    "sqil_memory": f"algo=sqil expert.policy=random expert.episodes=2 {REPLAY} {MEMORY}",
    "idqn": f"env=twostep algo=idqn {REPLAY}",
    "own_goals": f"env=gym env.manager=jax env._target_=reaching:Reaching buffer=her {REPLAY}",
}
SWEPT = (
    f"-m env=cartpole algo=dqn {SMALL} {REPLAY} train.steps=48 policy.eps_decay_steps=20 "
    "learner.lr_decay_steps=96 hydra.launcher.workers=1"
)
SWEEPS = {
    "sweep": (f"{SWEPT} seed=0,1 hydra.launcher.width=2", "train.steps=96"),
    "search": (
        f"{SWEPT} learner.lr=interval(0.01,0.03) hydra.sweeper.n_trials=1",
        "hydra.sweeper.n_trials=2",
    ),
}


def write_table():
    rng, lines = (
        np.random.default_rng(0),
        ["episode,step,obs_stock,obs_price,action,reward,terminal"],
    )
    for row in range(24):
        stock, price, action = rng.uniform(0, 10, 3).round(2)
        cells = (row // 6, row % 6, stock, price, action, round(-abs(action - stock), 2))
        lines.append(",".join(map(str, (*cells, row % 6 == 5))))
    Path("logs.csv").write_text("\n".join(lines) + "\n")


def observations_for(run):
    """Some lie far outside what it has seen, where a normaliser has its limits."""
    spaces, rng = (
        Checkpoint(run / "checkpoints/last.safetensors").header.spaces,
        np.random.default_rng(0),
    )

    def draw(space, size):
        if isinstance(space, Choices):
            return space.decode(rng.integers(space.sizes)).tolist()
        if np.dtype(space.dtype).kind != "f":
            return rng.integers(2 if space.dtype == "bool" else 200, size=space.shape).tolist()
        return (size * rng.normal(size=space.shape)).round(3).tolist()

    drawn = [
        nest(spaces.obs, lambda _, part, size=size: draw(part, size)) for size in (0.1, 1, 100)
    ]
    return [obs["agents"] if spaces.agents else obs for obs in drawn]


def write_known(folder, changes=""):
    resumed = Path(shutil.copytree(folder, Path(tempfile.mkdtemp(), "resumed")))
    assert cli(f"resume {resumed} {changes} --trust").exit_code == 0

    def runs_in(top):
        return {str(file.parent.relative_to(top)): file.parent for file in top.rglob("config.yaml")}

    observations = observations_for(min(runs_in(folder).values()))
    known = {"changes": changes, "observations": observations}
    for name, top in (("stored", folder), ("resumed", resumed)):
        known[name] = {key: answers(run, observations) for key, run in sorted(runs_in(top).items())}
    (folder / "known.json").write_text(json.dumps(known) + "\n")


def forget_this_machine():
    for file in Path().rglob("*.json"):
        file.write_text(file.read_text().replace(os.getcwd(), "."))


def main():
    os.chdir(tempfile.mkdtemp())
    sys.path.insert(0, os.getcwd())
    write_table()
    for env in ("blinking.py", "reaching.py"):
        shutil.copy(REPO / "tests/fixtures/format_2/release" / env, ".")
    collect = "collect --policy random env=pendulum eval.max_steps=12 --episodes 2 --out swings-v0"
    assert cli(collect).exit_code == 0
    for name, line in RUNS.items():
        write_known(train_until(f"{SMALL} {line} run_dir={name}", 48))
    for name, (line, changes) in SWEEPS.items():
        assert cli(f"train {line} run_dir={name}").exit_code == 0
        write_known(Path(name), changes)
    forget_this_machine()
    target = REPO / "tests" / "fixtures" / f"format_{FORMAT_VERSION}" / "release"
    shutil.copytree(".", target, ignore=shutil.ignore_patterns(".lock", "__pycache__"))


if __name__ == "__main__":
    main()
