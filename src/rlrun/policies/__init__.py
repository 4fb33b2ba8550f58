"""Ways to turn the output of a network into an action."""
