# Gumbel search with the game's rules in training, and the network alone after it.
_target_: rlrun.policies.search.Search
