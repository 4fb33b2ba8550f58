"""Returns, targets, losses and distributions, as free functions of arrays."""
