"""Exporting an agent to ONNX: its JAX program is translated, operation by operation."""
