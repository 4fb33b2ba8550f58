"""A workload in rejax: with_rejax.py WORKLOAD SEED. Prints the seconds of training."""

import sys
import time

import jax
import rejax

REPLAY = {"buffer_size": 100_000, "fill_buffer": 1000, "learning_rate": 1e-3}
DQN = {"batch_size": 64, "target_update_freq": 500, "polyak": 0.0, "ddqn": False}
PPO = {"num_steps": 128, "num_epochs": 4, "num_minibatches": 4}
SAC = {"batch_size": 256, "polyak": 0.995, "hidden_layer_sizes": (256, 256)}
RELU, TANH = ({"agent_kwargs": {"activation": name}} for name in ("relu", "tanh"))

algorithm, task, envs, steps, settings = {
    "dqn": (rejax.DQN, "CartPole-v1", 4, 200_000, REPLAY | DQN | RELU),
    "ppo": (rejax.PPO, "CartPole-v1", 16, 524_288, PPO | TANH),
    "sac": (rejax.SAC, "Pendulum-v1", 1, 10_000, REPLAY | SAC),
}[sys.argv[1]]
only_at_the_end = {"eval_freq": steps, "skip_initial_evaluation": True}
agent = algorithm.create(
    env=task, num_envs=envs, total_timesteps=steps, **only_at_the_end, **settings
)

key = jax.random.PRNGKey(int(sys.argv[2]))
evaluation_after_training = jax.jit(lambda key: agent.train(key)[1]).lower(key).compile()
began = time.perf_counter()
jax.block_until_ready(evaluation_after_training(key))
print(time.perf_counter() - began)
