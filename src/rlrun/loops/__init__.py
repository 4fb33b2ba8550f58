"""The compiled loop, the hosted loop and evaluation."""
