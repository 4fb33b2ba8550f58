"""How near rlrun comes to what slow envs allow."""

import os
import tempfile
from pathlib import Path

from benchmarks.measure import BARE, header, row, train

ENV = "env=gym env.id=benchmarks.sleepy:Sleepy +env.kwargs.max_episode_steps=500 learner.gamma=0.99"
UNEVEN = "env.num_envs=10 +env.kwargs.ms=2 +env.kwargs.slow_ms=20 env.manager=subprocess"
UNEVEN_MS, LOCKSTEP_MS = 0.9 * 2 + 0.1 * 20, 0.9**10 * 2 + (1 - 0.9**10) * 20


def uneven() -> None:
    """Ten envs whose step sleeps 2 ms, and 20 ms one time in ten."""
    print(header("algorithm", "steps a second", "times lockstep's limit", "of the sleeps' limit"))
    for line in ("algo=ppo", "algo=dqn", "algo=dqn train.lag=128", "algo=dqn train.lag=1"):
        rate = _rate(f"{UNEVEN} {line}", 25_600)
        shares = f"{rate * LOCKSTEP_MS / 10_000:.2f}×", f"{rate * UNEVEN_MS / 10_000:.0%}"
        print(row(f"`{line}`", f"{rate:,.0f}", *shares), flush=True)


def on_ray(envs: int = 64, ms: float = 100) -> None:
    """PPO with sleeping envs on a local Ray."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = home
        line = f"algo=ppo env.manager=ray env.num_envs={envs} +env.kwargs.ms={ms}"
        rate = _rate(line, 256 * envs)
    print(f"{rate:,.0f} steps a second, which is {rate * ms / 1000 / envs:.0%} of the limit")


def _rate(line: str, steps: int) -> float:
    quick = "env.log_obs=false eval.episodes=1 eval.max_steps=2 eval.random_play=false"
    return steps / train(f"{ENV} {line} train.steps={steps} {BARE} {quick}").train_s
