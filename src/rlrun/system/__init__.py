"""Processes, signals, imports, caches and the limits of the machine.

This is the only code whose effects reach the whole process.
"""
