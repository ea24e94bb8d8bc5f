"""The primitive behind `root`, as the real cube root that it finds."""

import numpy as np

from fgrad.scipy.optimize import root
from fgrad.transforms.implicit import implicit_p
from primitive_cases import Case, shaped

CASES = [
    Case(
        implicit_p,
        lambda a: root(lambda x: x * x * x - a, np.ones(a.shape)).x,
        np.cbrt,
        [shaped((2,), low=0.5)],
        ("float64",),
        accuracy="ulp",
        rough=False,
    )
]
