# Python. Any game of OpenSpiel, named by env.id, for self-play; env.kwargs are its parameters.
_target_: rlrun.envs.python.openspiel.OpenSpiel
id: kuhn_poker
extra: openspiel
