"""Stable-Baselines3's defaults: sb3_defaults.py PROBLEM ALGO STEPS SEED EPISODES.

EPISODES is JSON: the seeds of each evaluation's episodes, and then those of the final score's.
Prints that score, and the time and the return of each evaluation.
"""

import json
import sys

import stable_baselines3
import torch
from benchmarks.playing import mean_return, seconds
from benchmarks.problems import make

problem, algo, steps, seed = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
in_training, at_the_end = json.loads(sys.argv[5])
every, curve = max(steps // 10, 5000), []  # As in rlrun.
torch.set_num_threads(1)
algorithm = getattr(stable_baselines3, algo.upper())
agent = algorithm("MlpPolicy", make(problem), seed=seed, device="cpu")


def score(seeds):
    return mean_return(problem, lambda obs: agent.predict(obs, deterministic=True)[0], seeds)


def evaluate(*_):
    if agent.num_timesteps % every == 0:
        found = score(in_training)
        curve.append([seconds(), found])
    return True


agent.learn(steps, evaluate)
print(json.dumps({"eval_return": score(at_the_end), "curve": curve}))
