"""Encoders, recurrent cores, trunks, heads and mixers."""
