"""Shared types, protocols, spaces, random streams, the step clock and schedules."""
