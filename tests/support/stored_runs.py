"""What a stored agent answers, through the public API alone, so that any release can be asked."""

import contextlib
import json

import jax
import numpy as np

import rlrun


def answers(run, observations):
    """Its action at each observation of one episode, with the values that it has."""
    episode, found = rlrun.load(run, trust=True).episode(), []
    for obs in observations:
        answer = {}
        for method in ("q_values", "value", "predict"):
            with contextlib.suppress(rlrun.UsageError):
                answer[method] = getattr(episode, method)(obs)
        found.append(jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), answer))
    return json.loads(json.dumps(found))
