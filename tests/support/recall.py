"""A rule for the memory chain. Before it is asked, its actions tell nothing."""

CUE = {}


def answer(obs):
    if obs[:2].any():
        CUE["shown"] = int(obs[1])
    return CUE["shown"] if obs[2] else 0
