"""A stored agent: loading it, and having it act, be recorded and be filmed."""
