"""Envs that run in Python, for the hosted loop. Workers import this package without JAX."""
