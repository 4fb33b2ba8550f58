"""The settings that suit what a short play has shown of an env."""

from collections.abc import Container, Iterator

from rlrun.assembly.env_traits import EnvTraits
from rlrun.config.overrides import Job
from rlrun.config.schema import Config
from rlrun.core.text import number
from rlrun.training.horizon import (
    GAMMA,
    LONGEST_HOLD,
    LONGEST_HORIZON,
    USUAL_GAMMA,
    above_present,
    for_horizon,
    per_unit_of_time,
)

LOG_OBS, BINS = "env.log_obs", "env.action_bins"
PPO_RECIPES = ("onppo", "ippo", "mappo")
RATES = ("learner.lr", "learner.critic_lr", "learner.lr_warmup_steps", "learner.optimizer")

GRADUAL_EFFECT_STEPS, SHORT_EFFECT_STEPS = 12, 30

FEW_DIMS = 3
"""Of a Box, as for a process with a few valves. A robot has more, and needs quick, fine control."""


def for_time(traits: EnvTraits, config: Config, given: Container[str]) -> Iterator[tuple[str, Job]]:
    """γ and what goes with it, each with its reason."""
    horizon, duration, values = 1 / (1 - USUAL_GAMMA), traits.mean_duration, Job()
    is_ppo, is_sac = config.algo in PPO_RECIPES, config.algo == "sac"
    if traits.effect_steps > SHORT_EFFECT_STEPS:
        horizon = min(traits.effect_steps**2 / 2.5, LONGEST_HORIZON)
        values = for_horizon(horizon, config)
    if traits.effect_steps > GRADUAL_EFFECT_STEPS and (is_ppo or is_sac) and _has_few_dims(traits):
        # Or the state moves only with a hidden cycle, and the critic reads it as a clock.
        values |= above_present({"train.hold_noise": LONGEST_HOLD}, config)
    if horizon >= LONGEST_HORIZON / 2 and is_ppo and not any(key in given for key in RATES):
        values |= _slow_actor(traits, config)
    if horizon >= LONGEST_HORIZON / 2 and is_sac:
        values |= _far_sighted_sac(traits, config)
    reason = f"Actions take about {traits.effect_steps} steps to build up their effect"
    yield reason, {key: x for key, x in values.items() if key != GAMMA or duration == 1}
    if duration != 1:
        reason = f"A step takes about {number(duration)} of the env's units of time"
        yield reason, {GAMMA: per_unit_of_time(1 - 1 / horizon, duration)}
    key, faster = ("learner.tau", 0.05) if is_sac else ("learner.gae_lambda", 0.95)
    if traits.has_late_rewards and values.get(key, 0) < faster:  # They must travel back faster.
        yield "Most steps pay nothing", above_present({key: faster}, config)


def for_inputs(traits: EnvTraits) -> Iterator[tuple[str, Job]]:
    if traits.has_heavy_tails:
        yield "An observation spans orders of magnitude", {LOG_OBS: True}


def _slow_actor(traits: EnvTraits, config: Config) -> Job:
    """Or it takes the quick rewards for good, before the critic has learnt of the later ones."""
    rate = (2e-4 if traits.box_dims else 3e-5) * max(300_000 / config.train.steps, 1)
    values = {"learner.lr": min(float(f"{rate:.2g}"), config.learner["lr"])}
    if traits.box_dims:  # A Gaussian that has run to its bound hardly ever comes back.
        values["learner.lr_warmup_steps"] = config.train.steps // 2
    else:
        values["learner.gae_lambda"] = 0.99
    return values | {"learner.critic_lr": 1e-3}


def _far_sighted_sac(traits: EnvTraits, config: Config) -> Job:
    values = above_present({"learner.tau": 0.02}, config)
    if traits.is_lopsided and _has_few_dims(traits) and not config.init["from"]:
        values[BINS] = 3  # Where the value is flat, no gradient leads the actor to the end.
    return values


def _has_few_dims(traits: EnvTraits) -> bool:
    return 0 < traits.box_dims <= FEW_DIMS
