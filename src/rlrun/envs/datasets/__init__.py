"""Recorded episodes, as a source of transitions."""
