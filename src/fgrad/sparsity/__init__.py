"""Sparse Jacobians and Hessians: detect the pattern, colour it, and take a few products."""

from fgrad.sparsity.derivatives import sparse_hessian, sparse_jacobian

__all__ = ["sparse_hessian", "sparse_jacobian"]
