"""Commands and their display. Nothing here imports JAX before a command needs it."""
