"""Envs written in JAX, which run inside the JAX loop."""
