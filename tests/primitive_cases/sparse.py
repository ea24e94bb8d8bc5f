"""Cases for the product with a constant sparse matrix."""

import numpy as np
import scipy.sparse

from fgrad.primitives.sparse import sparse_product_p
from primitive_cases import LAPACK_DTYPES, Case, shaped

# Rows of no, few and many entries.
DENSE = np.array([[0, 2, 0, 0], [0, 0, 0, 0], [1, -1, 3, 2], [0, 0, 0, -2], [1, 0, 0, 0]], np.int8)

CASES = [
    Case(
        sparse_product_p,
        lambda x, format=format: scipy.sparse.csr_array(DENSE).asformat(format) @ x,
        lambda x: DENSE @ x,
        [shaped((4, 2)), shaped((4,)), shaped((4, 0)), shaped((3, 4, 17))],
        ("int32", *LAPACK_DTYPES),
        accuracy="sum",
        rough=False,
        label=format,
    )
    for format in ("csr", "dia")
]
