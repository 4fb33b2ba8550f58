"""Losses and their updates."""
