"""The trainer: what happens before a run and between its chunks of steps."""
