import numpy as np

from functions.matrices import (
    as_complex,
    complete_factors,
    eigenpairs,
    general,
    hermitian,
    matrix,
    singular_triples,
)
from functions.table import READS_LITTLE, area, number

row = area("fgrad.numpy.linalg", "numpy.linalg")


def hermitian_triples(function, a):
    return hermitian(lambda a: singular_triples(function, a, hermitian=True), a)


# Before NumPy 2.3, these norms of an empty array raise. fgrad's are zero, as they are since.
LEAST_FOR_A_MAXIMUM = int(np.lib.NumpyVersion(np.__version__) < "2.3.0")
ROWS = [
    row("solve", matrix(), general("n")),
    row("solve", matrix("b 1 n n"), general("c 1 2 n k")),
    row("inv", matrix("b n n")),
    row("det", general("b n n")),
    row("slogdet", matrix("b n n")),
    row("tensorsolve", matrix("6 6"), general("2 3")).but(
        call=lambda function, a, b: function(a.reshape(2, 3, 6).transpose(2, 0, 1), b, axes=(0,)),
        large=0,
    ),
    row("tensorinv", matrix("6 6")).but(
        call=lambda function, a: function(a.reshape(6, 2, 3), ind=1), large=0
    ),
    row("pinv", matrix("b m n")).but(shortest=1),
    row("pinv", matrix("m n"), rtol=0.7).but(shortest=1),
    row("pinv", matrix(), hermitian=True).but(call=hermitian, shortest=1),
    row("lstsq", matrix("m n"), general("m k")).but(shortest=1),
    row("lstsq", matrix("5 3"), general("5")).but(large=0),
    row("cholesky", matrix("b n n")).but(call=hermitian),
    row("cholesky", matrix(), upper=True).but(call=hermitian),
    row("qr", general("b m n")),
    row("qr", general("n m"), mode="r"),
    row("qr", general("5 3"), mode="complete").but(call=complete_factors, large=0),
    row("qr", general("5 3"), mode="raw").but(large=0),
    row("qr", general("m n"), mode="raw"),
    row("eigh", matrix("b n n")).but(call=eigenpairs),
    row("eigh", general("n n"), "U").but(call=eigenpairs),
    row("eigvalsh", general("b n n")).but(call=hermitian),
    row("eig", general("n n")).but(reference=as_complex(np.linalg.eig)),
    row("eigvals", general("b n n")).but(reference=as_complex(np.linalg.eigvals)),
    row("svd", general("b m n")).but(call=singular_triples),
    row("svd", general("5 2")).but(call=singular_triples, large=0),
    row("svd", general("m n"), full_matrices=False).but(call=singular_triples),
    row("svd", general("n n")).but(call=hermitian_triples),
    row("svdvals", general("b m n")),
    row("norm", number("a b c")),
    row("norm", number("a b"), axis=1, keepdims=True),
    *(row("norm", number("a"), order) for order in (0, 1, 3, 0.5, -1)),
    row("norm", number("a"), np.inf).but(shortest=LEAST_FOR_A_MAXIMUM),
    row("norm", number("a"), -np.inf),
    row("norm", general("a b c"), 1, (2, 0)).but(shortest=LEAST_FOR_A_MAXIMUM),
    *(row("norm", general("a b c"), order, (2, 0)) for order in (-2, "nuc", -np.inf)),
    row("vector_norm", number("a b c"), axis=(0, 2), ord=1.5, keepdims=True),
    row("matrix_norm", number("a b c")),
    row("matrix_norm", general("b m n"), ord=2, keepdims=True).but(shortest=LEAST_FOR_A_MAXIMUM),
    row("cond", matrix("b m n")),
    # Older versions of NumPy give a complex matrix a complex condition number.
    row("cond", matrix(), "fro").but(reference=lambda a, order: np.linalg.cond(a, order).real),
    row("matrix_rank", general("b m n")).but(shortest=1),
    row("matrix_rank", matrix(), rtol=0.6).but(shortest=1),
    row("matrix_rank", matrix(), 3.1, hermitian=True).but(shortest=1),
    *(row("matrix_power", matrix("b n n"), exponent) for exponent in (0, 5, -2)),
    row("multi_dot", [general("a"), general("a b"), general("b c"), general("c d")]).but(
        tolerance=8
    ),
    row("cross", general("a 3"), general("3")),
    row("vecdot", general("a b"), general("a 1"), axis=0),
    row("outer", general("a"), general("b")),
    row("matmul", general("b m n"), general("n")),
    row("tensordot", general("a b"), general("b c"), axes=1),
    row("matrix_transpose", number("b m n")),
    row("diagonal", number("b m n"), offset=1).but(slow_gradient=READS_LITTLE),
    row("trace", number("b m n"), offset=-1).but(slow_gradient=READS_LITTLE),
]
