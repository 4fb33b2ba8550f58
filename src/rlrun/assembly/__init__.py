"""From a checked config to the parts that it names, and whether those can work together."""
