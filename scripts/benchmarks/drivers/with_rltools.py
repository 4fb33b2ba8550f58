"""A workload in RLtools: with_rltools.py WORKLOAD SEED. Prints the seconds of training."""

import sys
import time

import gymnasium as gym
import rltools

workload, seed = sys.argv[1], int(sys.argv[2])


def pendulum():
    return gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1)


settings = {"enable_evaluation": False, "EPISODE_STEP_LIMIT": 200}
if workload == "small sac":
    module = rltools.SAC(pendulum, STEP_LIMIT=10_000, interface_name="small_sac", **settings)
else:
    settings |= {"TOTAL_STEP_LIMIT": 303_104, "N_ENVIRONMENTS": 4, "GAMMA": 0.9}
    settings |= {"ON_POLICY_RUNNER_STEPS_PER_ENV": 1024, "BATCH_SIZE": 256, "N_EPOCHS": 2}
    module = rltools.PPO(pendulum, interface_name="small_ppo", **settings)

state, began = module.State(seed), time.perf_counter()
while not state.step():
    pass
print(time.perf_counter() - began)
