"""From overrides and files to a checked config. It knows no algorithm."""
