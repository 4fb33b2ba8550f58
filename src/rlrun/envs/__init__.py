"""Stepping envs. Their autoreset conventions, offsets and dtypes end here."""
