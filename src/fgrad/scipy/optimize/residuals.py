"""`least_squares`: SciPy's solver, given exact Jacobians."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

from fgrad.core.errors import located
from fgrad.core.stateful import unwrapped
from fgrad.core.types import FLOAT64
from fgrad.scipy.optimize.bounds import flat_bounds, per_parameter
from fgrad.scipy.optimize.layout import Parameters, Vector, as_tuple, joined
from fgrad.scipy.optimize.model import Model, with_trees

Function = Callable[..., Any]

UNBOUNDED = (-np.inf, np.inf)


def _finite_jacobian(model: Model, x: Vector) -> Vector:
    """The exact Jacobian, but for a difference wherever that is not finite.

    At `t = 0` the slope of `sqrt(rate * t)` comes out as zero times infinity, though the function
    is constant. Given that NaN, MINPACK would report its starting point as the solution.
    """
    jacobian = model.jacobian(x)
    if np.isfinite(jacobian).all():
        return jacobian
    here = model.values(x)
    for number in np.flatnonzero(~np.isfinite(jacobian).all(axis=0)):
        column = jacobian[:, number]
        for sign in (1, -1):
            moved = x.copy()
            moved[number] += sign * np.finfo(FLOAT64).eps ** 0.5 * (abs(x[number]) or 1)
            with np.errstate(all="ignore"):
                slopes = (model.values(moved) - here) / (moved[number] - x[number])
            np.copyto(column, slopes, where=~np.isfinite(column))
        if not np.isfinite(column).all():
            name = model.parameters.name("the parameters", number)
            row = np.isfinite(column).argmin()
            raise located(ValueError, f"residual {row} has no finite slope in {name} at {x}.")
    return jacobian


def _finite_sparse_jacobian(model: Model, x: Vector) -> Any:
    jacobian = model.sparse_jacobian(x)
    if not np.isfinite(jacobian.data).all():
        number = jacobian.indices[np.isfinite(jacobian.data).argmin()]
        name = model.parameters.name("the parameters", number)
        raise located(ValueError, f"a slope in {name} is not finite.", "Pass jac='2-point'.")
    return jacobian


def on_vectors(
    solver: str, function: Function, jac: Any, parameters: Parameters, is_sparse: bool = False
) -> tuple[Function, Any]:
    """A function of the vector, and what SciPy takes as its `jac`."""
    if jac is None:
        model = Model(solver, function, parameters)
        values: Function = model.values
        slopes: Any = partial(_finite_sparse_jacobian if is_sparse else _finite_jacobian, model)
    elif jac == "cs":
        raise located(ValueError, "jac='cs' is not supported.", "Leave it out for exact slopes.")
    else:
        values = lambda x: np.array(unwrapped(joined(function(parameters.tree(x)))))
        slopes = (lambda x: parameters.columns(jac(parameters.tree(x)))) if callable(jac) else jac
    return values, slopes


def flat_options(parameters: Parameters, jac: Any, options: dict[str, Any]) -> dict[str, Any]:
    for name in ("diff_step", "epsfcn", "workers", "col_deriv", "jac_sparsity"):
        if jac is None and options.get(name) is not None and options[name] is not False:
            problem = f"{name} has no meaning for an exact Jacobian."
            raise located(ValueError, problem, "Leave it out, or pass jac too.")
    flat = dict(options)
    for name in ("x_scale", "diag"):
        if flat.get(name) is not None and not isinstance(flat[name], str):
            flat[name] = per_parameter(parameters, flat[name], 1.0, name)
    if "callback" in flat:
        flat["callback"] = with_trees(flat["callback"], parameters)
    return flat


def least_squares(
    fun: Function,
    x0: Any,
    jac: Any = None,
    bounds: Any = UNBOUNDED,
    method: str = "trf",
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    *,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Minimize the squares of `fun(x, *args, **kwargs)` with SciPy's `least_squares`.

    The Jacobian is exact unless you pass `jac`. `x0`, both sides of `bounds`, `x_scale` and the
    residuals may be trees. The result's `x`, `grad`, `active_mask` and `jac` have the structure of
    `x0`, and its `fun` is one vector. `options` are SciPy's, such as `loss` and `max_nfev`.
    With `jac_sparsity`, which may simply be True, the Jacobian is found by `sparse_jacobian`.
    """
    parameters = Parameters(x0, "x0", "least_squares")
    extra = tuple(args) if isinstance(args, list) else as_tuple(args)

    def bound(function: Any) -> Any:
        return (lambda x: function(x, *extra, **kwargs or {})) if callable(function) else function

    sparsity = options.pop("jac_sparsity", None) if jac is None else None
    is_sparse = sparsity is not None and sparsity is not False
    values, slopes = on_vectors("least_squares", bound(fun), bound(jac), parameters, is_sparse)
    limits = flat_bounds(parameters, bounds, in_pairs=False)
    flat = flat_options(parameters, jac, options)
    return parameters.result(
        scipy.optimize.least_squares(
            values, parameters.start, slopes, limits, method, ftol, xtol, gtol, **flat
        )
    )
