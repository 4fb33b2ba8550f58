"""Stores of experience, as pure functions over arrays."""
