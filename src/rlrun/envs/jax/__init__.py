"""Envs written in JAX, which run inside the compiled training loop."""
