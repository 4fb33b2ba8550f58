"""Layers written so that XLA runs them, and their gradients, on its fast CPU kernels."""
