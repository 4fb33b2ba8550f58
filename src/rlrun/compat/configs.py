"""Configs of earlier releases."""

from collections.abc import Container, Mapping
from typing import Any

MOVED_TARGETS = {
    "rlrun.addons.icm.Icm": "rlrun.addons.icm.ICM",
    "rlrun.learners.cloning.Cloning": "rlrun.learners.bc.BCLearner",
    "rlrun.learners.distributional.C51Learner": "rlrun.learners.c51.C51Learner",
    "rlrun.learners.distributional.QuantileLearner": "rlrun.learners.qrdqn.QRDQNLearner",
    "rlrun.learners.policy_gradient.ActorCritic": "rlrun.learners.ppo.PPOLearner",
    "rlrun.learners.policy_gradient.Reinforce": "rlrun.learners.reinforce.ReinforceLearner",
    "rlrun.learners.pqn.PqnLearner": "rlrun.learners.pqn.PQNLearner",
    "rlrun.learners.q.QLearner": "rlrun.learners.dqn.DQNLearner",
    "rlrun.learners.q.SoftQLearner": "rlrun.learners.sql.SoftQLearner",
    "rlrun.learners.twin_critics.Sac": "rlrun.learners.sac.SACLearner",
    "rlrun.learners.twin_critics.Td3": "rlrun.learners.td3.TD3Learner",
}

ADDED_KEYS: dict[str, dict[str, Any]] = {
    "learner": {
        "optimizer": "adam",
        "target_unit": "steps",
        "critic_lr": None,
        "alpha_lr": None,
        "average_errors": False,
        "normalize_value": False,
        "initial_std": 1.0,
        "bounds_coef": None,
        "target_entropy_share": 0.2,
        "munchausen": None,
        "munchausen_temperature": 0.03,
        "critic_hidden": None,
        "lr_restarts": [],
    },
    "model": {
        "dueling_streams": False,
        "memory": "none",
        "memory_size": 64,
        "previous_action": True,
        "previous_reward": False,
        "share": True,
        "batch_norm": False,
        "residual": False,
    },
    "buffer": {"sequence_length": 16, "burn_in": 4, "episode_steps": None},
}
"""The keys that parts have gained since the first release, each with the value that it had then."""

ADDED_RUN_KEYS: dict[str, Any] = {
    "precision": "default",
    "env": {"fire_on_reset": True, "schedule": {}},
    "train": {"distinct_keys": False, "offline": False},
    "expert": {"policy": None},
    "init": {"from": None, "checkpoint": "last"},
}
"""Likewise for the rest of the config, where the key affects results."""


def current_target(target: str) -> str:
    """Where the class that a `_target_` names is today."""
    return MOVED_TARGETS.get(target.replace(":", "."), target)


def without_added_keys(
    group: str, section: Mapping[str, Any], fields: Container[str]
) -> dict[str, Any]:
    """A part's config, less the added keys that are at their old values or are not its `fields`.

    A plug-in whose config builds on rlrun's may lack those keys or have its own meaning for them,
    and rlrun's own parts have the old values as their defaults.
    """
    added = ADDED_KEYS.get(group, {})
    return {
        key: value
        for key, value in section.items()
        if key not in added or (key in fields and value != added[key])
    }


def is_of_first_release(config: Mapping[str, Any]) -> bool:
    """Whether a file is a whole config as the first release stored it, and not a few settings."""
    parts = (config.get(group) for group in ("model", "policy", "buffer", "learner"))
    is_whole = all(isinstance(part, Mapping) and "_target_" in part for part in parts)
    return is_whole and "checkpoint" in config and "precision" not in config


def with_current_targets(config: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config, with each part's `_target_` as it is today."""
    return {
        group: {**values, "_target_": current_target(values["_target_"])}
        if isinstance(values, Mapping) and isinstance(values.get("_target_"), str)
        else values
        for group, values in config.items()
    }


def comparable(config: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config, in a form that is equal for equal runs of any two releases."""
    current = with_current_targets(config)
    for name, old in (ADDED_RUN_KEYS | ADDED_KEYS).items():
        current[name] = (
            old | current.get(name, {}) if isinstance(old, dict) else current.get(name, old)
        )
    if "tune_alpha" in current["learner"]:  # Not an added key for all, since TD3 always had it.
        current["learner"].setdefault("policy_delay", 1)
    # Where a key has no effect, its value must not set two runs apart.
    if not current["model"].get("dueling"):
        del current["model"]["dueling_streams"]
    if current["model"]["memory"] == "none":
        for key in ("memory_size", "previous_action", "previous_reward"):
            del current["model"][key]
        del current["buffer"]["sequence_length"], current["buffer"]["burn_in"]
    del current["buffer"]["episode_steps"]
    columns = current["expert"].pop("columns", {})
    current["expert"] |= {f"columns.{role}": x for role, x in columns.items() if x is not None}
    if current["model"]["share"]:
        del current["model"]["share"]
    if current["env"].get("manager") != "envpool":
        del current["env"]["fire_on_reset"]
    if not current["model"].get("noisy") and current.get("addon", {}).get("name") == "none":
        del current["train"]["distinct_keys"]
    return current
