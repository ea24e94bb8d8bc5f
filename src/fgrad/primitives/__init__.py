"""The primitives, each with its type, NumPy, derivative and batching rules side by side."""
