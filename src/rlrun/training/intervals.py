"""When a run's periodic work is due: at the end of each iteration that completes an interval."""

from rlrun.config.schema import Config

AVERAGED_WEIGHTS, LEAST_AVERAGE_STEPS = 100, 200
"""How often a run adds its weights to their average, and the fewest steps between two times."""


def of_average(config: Config) -> int:
    steps = max(config.train.steps // AVERAGED_WEIGHTS, LEAST_AVERAGE_STEPS)
    return steps if config.eval.choice_episodes or config.limits else 0


def of_multipliers(config: Config) -> int:
    return max(config.train.steps // config.lagrangian.updates, 1) if config.limits else 0


def is_met(interval: int, step: int, config: Config) -> bool:
    stride = config.iteration_steps
    return interval > 0 and step > 0 and step % stride == 0 and step % interval < stride


def next_stop(step: int, config: Config) -> int:
    """The next step at which any interval is met, or at which the run ends."""
    whole = step - step % config.iteration_steps
    given = (config.log.every, config.eval.every, config.checkpoint.every)
    intervals = filter(None, (*given, of_average(config), of_multipliers(config)))
    return config.round_up(min([config.total_steps, *((whole // n + 1) * n for n in intervals)]))
