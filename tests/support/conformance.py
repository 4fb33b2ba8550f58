"""How the conformance suite teaches each algorithm the `Cue` probe."""

from rlrun.config import catalog
from rlrun.config.validate import part_class
from support.helpers import config_of, jax_env

ALGOS = list(catalog.options("algo"))


def kinds_of(algo):
    actions = part_class("learner", config_of(f"algo={algo} preset=none").learner).actions
    return ["continuous"] * ("continuous" in actions) + ["discrete", "masked"] * ("discrete" in actions)


def lesson(algo, kind, folder):
    """The recipe's own defaults, made small and quick. A key that its parts lack is left out."""
    config = config_of(f"algo={algo} preset=none").to_dict()
    wishes = {
        "model.hidden": "[32]",
        "learner.lr": 0.01,
        "learner.gamma": 0.5,
        "learner.target_every": 20,
        "buffer.capacity": 600,
        "buffer.batch_size": 32,
        "train.warmup": min(config["train"]["warmup"], 100),
    }
    sizes = [f"{key}={value}" for key, value in wishes.items() if key.split(".")[1] in config[key.split(".")[0]]]
    return (
        f"{jax_env('Cue')} +env.kwargs.kind={kind} algo={algo} {' '.join(sizes)} env.num_envs=4 "
        "train.steps=1600 eval.episodes=16 eval.every=800 log.tensorboard=false"
    )
