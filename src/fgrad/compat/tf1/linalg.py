"""`tf.linalg`."""

# ruff: noqa: F401, I001
# fmt: off
from fgrad.compat.tf1._creation import eye
from fgrad.compat.tf1._math import (
    cholesky, einsum, matmul, matrix_determinant as det, matrix_diag_part as diag_part,
    matrix_inverse as inv, matrix_solve as solve, matrix_transpose, norm, tensordot, trace,
)
from fgrad.compat.tf1._refusals import missing_names

__getattr__ = missing_names(__name__)
