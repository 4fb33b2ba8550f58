"""Configs of earlier releases."""

from collections.abc import Mapping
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

ADDED_KEYS = {
    "learner": {"optimizer": "adam", "target_unit": "steps", "critic_lr": None, "alpha_lr": None}
}
"""The keys that parts have gained since the first release, each with the value that it had then."""


ADDED_RUN_KEYS: dict[str, Any] = {"precision": "default"}
"""Likewise at the top of the config, for the keys that affect results."""


def current_target(target: str) -> str:
    """Where the class that a `_target_` names is today."""
    return MOVED_TARGETS.get(target.replace(":", "."), target)


def without_added_keys(group: str, section: Mapping[str, Any]) -> dict[str, Any]:
    """A part's config, less the added keys that are at their old values.

    A plug-in whose config builds on rlrun's may lack those keys or have its own meaning for them,
    and rlrun's own parts have those values as their defaults.
    """
    added = ADDED_KEYS.get(group, {})
    return {key: value for key, value in section.items() if added.get(key, ...) != value}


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
    current = ADDED_RUN_KEYS | with_current_targets(config)
    return current | {group: keys | current.get(group, {}) for group, keys in ADDED_KEYS.items()}
