"""The mathematics, as small functions of arrays."""
