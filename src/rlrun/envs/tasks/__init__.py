"""Envs written in JAX, for the JAX loop."""
