"""Observation and action spaces, masks, teams, and converting an env's values to an agent's."""
