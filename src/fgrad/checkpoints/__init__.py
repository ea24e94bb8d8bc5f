"""Saving and loading trees of arrays and plain values. Loading never runs code."""

from fgrad.checkpoints.files import CheckpointError, load, save

__all__ = ["CheckpointError", "load", "save"]
