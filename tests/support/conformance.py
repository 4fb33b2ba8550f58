"""How the conformance suite teaches each algorithm the `Cue` probe."""

from rlrun.config import catalog, nested
from rlrun.config.validate import part_class
from support.helpers import config_of, jax_env, train

ALGOS = list(catalog.options("algo"))


def kinds_of(algo):
    config = config_of(f"algo={algo} preset=none")
    actions = part_class("learner", config.learner).actions
    return ["continuous"] * ("continuous" in actions) + ["discrete", "masked"] * (
        "discrete" in actions
    )


def lesson(algo, kind, folder):
    """The recipe's own defaults, made small and quick. A key that its parts lack is left out."""
    config = config_of(f"algo={algo} preset=none")
    wishes = {
        "model.hidden": "[32]",
        "learner.lr": 0.1 if config.model["name"] == "table" else 0.01,
        "learner.gamma": 0.5,
        "learner.target_every": 8,
        "learner.tau": 0.5,
        "learner.atoms": 21,
        "learner.v_min": -1,
        "learner.v_max": 3,
        "learner.initial_alpha": 0.05,
        "learner.window": min(config.learner.get("window", 1), 4),
        "buffer.capacity": min(config.buffer.get("capacity", 0) // 40, 600),
        "buffer.batch_size": 32,
        "train.warmup": min(config.train.warmup, 100),
        "train.rollout": min(config.train.rollout, 8),
        "train.updates": min(config.train.updates, 4),
    }
    if config.buffer["name"] in ("expert", "mixture"):
        teacher = lesson("onppo" if kind == "continuous" else "dqn", kind, folder)
        wishes["expert.model_path"] = train(f"{teacher} run_dir={folder}/expert").run_dir
    # Acting on clipped samples of a wide Gaussian is biased until its spread has shrunk.
    steps = 1600 if config.train.rollout == 1 else 16_000 if kind == "continuous" else 4800
    keys = nested.flatten(config.to_dict())
    sizes = " ".join(f"{key}={value}" for key, value in wishes.items() if key in keys)
    return (
        f"{jax_env('Cue')} +env.kwargs.kind={kind} algo={algo} {sizes} env.num_envs=4 "
        f"train.steps={steps} eval.episodes=16 eval.every=800 "
        "log.every=160 log.tensorboard=false"
    )
