"""Envs written in JAX, for the compiled loop."""
