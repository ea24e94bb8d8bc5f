"""Differentiation, batching, control flow and the front of `jit`."""
