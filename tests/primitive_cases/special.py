"""The special functions that have code of their own. The others only call SciPy's loops, and the
table in `functions/` checks their rules."""

import scipy.special

from fgrad.primitives.elementwise import BY_UFUNC
from fgrad.random.normal_family import normal_mass_below
from fgrad.scipy import special
from primitive_cases import elementwise_case

CASES = [
    elementwise_case(BY_UFUNC[scipy.special.erf], function=special.erf, accuracy="ulp"),
    elementwise_case(
        normal_mass_below, scipy.special.ndtr, dtypes=["float64"], accuracy="sum", label="ndtr"
    ),
]
