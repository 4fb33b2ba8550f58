"""When to log, evaluate and save: at the end of each iteration that completes an interval."""

from rlrun.config.schema import Config


def is_met(interval: int, step: int, config: Config) -> bool:
    stride = config.iteration_steps
    return interval > 0 and step > 0 and step % stride == 0 and step % interval < stride


def next_stop(step: int, config: Config) -> int:
    """The next step at which any interval is met, or at which the run ends."""
    whole = step - step % config.iteration_steps
    intervals = filter(None, (config.log.every, config.eval.every, config.checkpoint.every))
    return config.round_up(min([config.total_steps, *((whole // n + 1) * n for n in intervals)]))
