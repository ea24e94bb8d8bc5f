"""`scipy.optimize`: SciPy's solvers with exact derivatives, and roots that are differentiable."""

from scipy.optimize import (
    Bounds,
    LinearConstraint,
    NonlinearConstraint,
    OptimizeResult,
    OptimizeWarning,
)

from fgrad.scipy.optimize.fitting import curve_fit
from fgrad.scipy.optimize.minimizing import minimize
from fgrad.scipy.optimize.residuals import least_squares
from fgrad.scipy.optimize.roots import RootResult, fixed_point, root

__all__ = [
    "Bounds",
    "LinearConstraint",
    "NonlinearConstraint",
    "OptimizeResult",
    "OptimizeWarning",
    "RootResult",
    "curve_fit",
    "fixed_point",
    "least_squares",
    "minimize",
    "root",
]
