"""The Lagrange multipliers of `limits`, each set by a PID controller (Stooke et al. 2020).

A controller reads the undiscounted costs of the policy as it would be deployed, in episodes that
are played for this. The exploring policy's costs, or discounted ones, would settle elsewhere.
"""

import math

import numpy as np

from rlrun.config.limits import Limit
from rlrun.config.schema import Config
from rlrun.loops.evaluation import EpisodeStats, Series
from rlrun.loops.evaluators import Episodes
from rlrun.runs.checkpoint import Multiplier

PROPORTIONAL, INTEGRAL, DERIVATIVE = 0.3, 0.3, 0.1
"""For errors as a share of the limit, and for a run of `TUNED_UPDATES`."""

TUNED_UPDATES = 50

LAST_GAIN = 0.3
"""The gains fall to this share over the run, so that the noise of measuring averages out."""

RECOVERY = 1.15

KNEE, FIRST, MOST = 0.1, 0.3, 1000.0
"""In a multiplier's unit: above where it moves by factors, where it starts, and where it stops."""

KEPT_DEVIATIONS = 200


def episodes_at(step: int, config: Config, action_dims: int) -> Episodes:
    """New ones each time. Before training, random play shows the units."""
    count = config.lagrangian.episodes
    at_random = (True,) * action_dims if step == 0 and config.eval.random_play else ()
    return Episodes(Series.LIMITS, range(step * count, (step + 1) * count), at_random)


def first_multiplier(key: str, limit: Limit, stats: EpisodeStats, gain: float) -> Multiplier:
    returns, costs = np.asarray(stats.returns, float), stats.sums(key)
    reward_size = _spread(returns) or abs(returns.mean()) or 1
    unit = float(reward_size / (_spread(costs) or abs(costs.mean()) or abs(limit.max) or 1))
    reach = float(np.abs(costs - limit.max).max())
    return Multiplier(FIRST * unit, unit, math.log1p(FIRST / KNEE), reach, gain)


def next_multiplier(
    before: Multiplier, key: str, limit: Limit, stats: EpisodeStats, config: Config, step: int
) -> Multiplier:
    costs = stats.sums(key)
    fresh = (costs - costs.mean()) * math.sqrt(len(costs) / (len(costs) - 1))
    deviations = np.append(before.deviations, fresh)[-KEPT_DEVIATIONS:]
    reach = max(before.reach, float(abs(costs.mean() - limit.max)))
    error = _error(float(costs.mean()), deviations, reach, limit, config)

    # How steeply a cost answers its price is not known, so an overshoot lowers the gain.
    overshoots = error * before.error < 0
    gain = before.gain / (1 + abs(error - before.error)) if overshoots else before.gain * RECOVERY
    gain = min(gain, config.lagrangian.gain * (1 - (1 - LAST_GAIN) * step / config.total_steps))
    rate = INTEGRAL * min(TUNED_UPDATES / config.lagrangian.updates, 2)
    integral = min(max(before.integral + gain * rate * error, 0), math.log1p(MOST / KNEE))
    rise = max(error - before.error, 0)  # A rising cost is resisted, and a falling one is not.
    output = max(integral + gain * (PROPORTIONAL * error + DERIVATIVE * rise), 0)
    value = before.unit * KNEE * math.expm1(output)
    return Multiplier(value, before.unit, integral, reach, gain, error, deviations.tolist())


def _error(
    mean: float, deviations: np.ndarray, reach: float, limit: Limit, config: Config
) -> float:
    """From -1 to 1: how far the cost is above where the final check would find it to hold."""
    # A limit's own size says little if it is near 0, or if every policy is near it.
    size = min(abs(limit.max), reach)
    scale, checked = max(size, float(deviations.std())), config.report_episodes
    if limit.share is None:
        room = deviations.std() / math.sqrt(checked)
    else:
        share = limit.share - math.sqrt(limit.share * (1 - limit.share) / checked)
        room = np.quantile(deviations, min(1 - share, 1))
    excess = mean + room + config.lagrangian.margin * size - limit.max
    return float(np.clip(excess / scale, -1, 1) if scale else np.sign(excess))


def _spread(values: np.ndarray) -> float:
    """0 if it is only rounding error."""
    return float(values.std()) if values.std() > 1e-5 * abs(values.mean()) else 0
