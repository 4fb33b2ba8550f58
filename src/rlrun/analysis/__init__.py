"""Comparing finished runs: groups, statistics and plots."""
