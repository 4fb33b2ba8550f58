"""One short serial pipeline per command, and nothing else."""
