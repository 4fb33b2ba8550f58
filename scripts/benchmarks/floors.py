"""What a workload would take if rlrun cost nothing: its env alone, and its products alone."""

import sys
import tempfile
import time

import gymnasium as gym
import numpy as np

from benchmarks.measure import header, median, row, run

EMPTY = "import jax, flax.linen, optax, gymnasium, hydra, typer; jax.jit(lambda x: x + 1)(1)"

CONVOLVED = 12_800 * 256 * 32, 2592 * 512 * 64, 1568 * 576 * 64, 32 * 3136 * 512
"""The multiplications in each layer of DQN's network, for a batch of 32."""

# Of the layers that are wide on both sides. A gradient is two products, or one for a first layer.
WORK = {
    "Gymnasium dqn": ("CartPole-v1", 200_000, 49_750 * 4 * 64**3),
    "Gymnasium ppo": ("CartPole-v1", 524_288, 524_288 * (4 * 6 + 3) * 64**2),
    "small ppo": ("Pendulum-v1", 303_104, 303_104 * (2 * 6 + 3) * 64**2),
    "small sac": ("Pendulum-v1", 10_000, 9900 * 16 * 100 * 64**2),
    "sac": (None, 0, 9000 * 16 * 256**3),
    "pong": ("ale_py:PongNoFrameskip-v4", 2400, 500 * (4.125 * sum(CONVOLVED) - CONVOLVED[0])),
}


def floors() -> None:
    """Each workload's env on one core, and its matrix products at the peak speed of all cores."""
    peak = max(multiplications_a_second() for _ in range(5))
    print(f"NumPy multiplies matrices at {2 * peak / 1e9:.0f} GFLOP/s.")
    with tempfile.TemporaryDirectory() as cache:
        environ = {"JAX_COMPILATION_CACHE_DIR": cache}
        empty = median(run([sys.executable, "-c", EMPTY], environ) for _ in range(5))
    print(f"An empty program with rlrun's libraries takes {empty.seconds:.1f} s.")
    print(header("workload", "the env alone", "the products alone"))
    for name, (env, steps, multiplications) in WORK.items():
        alone = f"{stepping(env, steps):.1f} s" if env else ""
        print(row(name, alone, f"{multiplications / peak:.1f} s"), flush=True)


def multiplications_a_second(side: int = 256, times: int = 1000) -> float:
    (matrix, other), began = np.ones((2, side, side), np.float32), time.perf_counter()
    for _ in range(times):
        matrix @ other
    return times * side**3 / (time.perf_counter() - began)


def stepping(name: str, steps: int) -> float:
    env = gym.make(name, disable_env_checker=True)
    if name.startswith("ale_py"):
        env = gym.wrappers.AtariPreprocessing(env)
    actions = [env.action_space.sample() for _ in range(1000)]
    env.reset(seed=0)
    began = time.perf_counter()
    for step in range(steps):
        if any(env.step(actions[step % len(actions)])[2:4]):
            env.reset()
    return time.perf_counter() - began
