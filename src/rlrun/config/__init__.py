"""From overrides and files to a checked config, and from that to objects."""
