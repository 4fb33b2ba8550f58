"""The training loops for JAX envs and for Python envs, and evaluation."""
