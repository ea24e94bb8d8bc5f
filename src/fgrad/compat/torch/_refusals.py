"""Errors for the names and arguments of PyTorch that the dialect lacks."""

from fgrad.compat.refusals import Refusals

_REFUSALS = Refusals(
    "PyTorch",
    "docs/pytorch.md lists what it covers. Every fgrad.numpy function also takes tensors.",
)
lacks, missing_names, unsupported = _REFUSALS.lacks, _REFUSALS.missing_names, _REFUSALS.unsupported
