"""Looking inside transformed and compiled code."""

from fgrad.debug.printing import callback, print

__all__ = ["callback", "print"]
