"""Errors for the names and arguments of Fluid that the dialect lacks."""

from fgrad.compat.refusals import Refusals

_REFUSALS = Refusals("Fluid", "docs/fluid.md lists what it covers.")
missing_names, unsupported = _REFUSALS.missing_names, _REFUSALS.unsupported
