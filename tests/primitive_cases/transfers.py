"""Apart from a GPU's trace, a transfer is a copy. tests/cuda/ has the real ones."""

import numpy as np

from fgrad.primitives.transfers import transfer
from primitive_cases import Case, shaped

CASES = [
    Case(
        transfer,
        lambda x: transfer(x, np.False_, source="cpu", to="cuda:0"),
        np.copy,
        [shaped((2, 3)), shaped(())],
    )
]
