"""Environments. No other package deals with Gymnasium or with autoreset conventions."""
