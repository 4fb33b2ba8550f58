"""The return of Stable-Baselines3's defaults: sb3_defaults.py PROBLEM ALGO STEPS SEED EPISODES."""

import sys

import stable_baselines3
import torch
from benchmarks.problems import make
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

problem, algo, (steps, seed, episodes) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
torch.set_num_threads(1)
algorithm = getattr(stable_baselines3, algo.upper())
agent = algorithm("MlpPolicy", make(problem), seed=seed, device="cpu").learn(steps)
env = Monitor(make(problem))
env.reset(seed=seed + 1000)
print(evaluate_policy(agent, env, episodes)[0])
