"""Gymnasium envs, which Python steps. Workers import this package without JAX."""
