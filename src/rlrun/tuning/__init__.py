"""`rlrun tune`: the best run that a time budget allows, from built-in search spaces."""
