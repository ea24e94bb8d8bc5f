"""`minimize`: SciPy's methods, given every derivative that each can use."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
from scipy.optimize import BFGS, LinearConstraint, NonlinearConstraint
from scipy.sparse.linalg import LinearOperator

from fgrad.core import tree
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.core.stateful import unwrapped
from fgrad.scipy.optimize import model
from fgrad.scipy.optimize.bounds import flat_bounds
from fgrad.scipy.optimize.layout import Parameters, Vector, as_tuple, joined
from fgrad.scipy.optimize.model import Model, with_trees

Function = Callable[..., Any]

_WITHOUT_DERIVATIVES = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_HESSIAN = ("dogleg", "trust-exact")
_NEED_PRODUCTS = ("trust-ncg", "trust-krylov")
_WITH_PRODUCTS = (*_NEED_PRODUCTS, "newton-cg", "trust-constr")
_WITH_CONSTRAINTS = ("slsqp", "trust-constr", "cobyla", "cobyqa")
_WITH_BOUNDS = (*_WITH_CONSTRAINTS, "l-bfgs-b", "tnc", "nelder-mead", "powell")
_METHODS = {"bfgs", "cg", *_WITH_BOUNDS, *_WITH_PRODUCTS, *_WITH_HESSIAN}


def _on_vectors(
    function: Any, parameters: Parameters, args: tuple[Any, ...], flatten: Function
) -> Any:
    """A function of the user's that SciPy is to call as it stands, but with trees."""
    if not callable(function):
        return function
    return lambda x, *rest: flatten(function(parameters.tree(x), *rest, *args))


def _numbers(value: Any) -> Vector:
    return np.asarray(value if isinstance(value, (np.ndarray, float)) else unwrapped(joined(value)))


def _constraint_hessian(constraint: Model, x: Vector, weights: Vector) -> Any:
    x, weights = x.copy(), np.array(weights)

    def product(direction: Vector) -> Any:
        return constraint.compute(model.weighted_hessian_product, x, weights, direction)[0]

    return LinearOperator((x.size, x.size), product, dtype=float)


def _constraint(given: Any, parameters: Parameters, method: str) -> Any:
    if isinstance(given, LinearConstraint):
        return given
    if isinstance(given, dict) and "fun" in given and "type" in given:
        if str(given["type"]).lower() not in ("eq", "ineq"):
            problem = f"a constraint's type is 'eq' or 'ineq', not {given['type']!r}."
            raise located(ValueError, problem)
        upper = 0 if given["type"].lower() == "eq" else np.inf
        made = NonlinearConstraint(given["fun"], 0, upper, given.get("jac") or "2-point")
        args = tuple(given.get("args", ()))
    elif isinstance(given, NonlinearConstraint):
        made, args = copy.copy(given), ()
        made.lb, made.ub = (np.ravel(x) if np.ndim(x) > 1 else x for x in (made.lb, made.ub))
    else:
        raise located(
            TypeError,
            f"{given!r} is not a constraint.",
            "Use a LinearConstraint, a NonlinearConstraint, or a dict with 'type' and 'fun'.",
        )
    function = made.fun
    made.hess = _on_vectors(made.hess, parameters, (), parameters.matrix)
    asks_for_differences = made.finite_diff_rel_step, made.finite_diff_jac_sparsity
    if (
        method in _WITHOUT_DERIVATIVES
        or made.jac != "2-point"
        or any(x is not None for x in asks_for_differences)
    ):
        made.fun = _on_vectors(function, parameters, args, _numbers)
        made.jac = _on_vectors(made.jac, parameters, args, parameters.columns)
        return made
    exact = Model("minimize", lambda x: function(x, *args), parameters)
    made.fun, made.jac = exact.values, exact.jacobian
    if method == "trust-constr" and type(made.hess) is BFGS:
        made.hess = partial(_constraint_hessian, exact)
    return made


def _method_name(method: Any, has_bounds: bool, has_constraints: bool) -> str:
    if callable(method):
        return "custom"
    name = str(method).lower()
    if name not in _METHODS:
        raise located(ValueError, f"unknown method {method!r}.", f"Use one of {sorted(_METHODS)}.")
    for what, given, able in (
        ("bounds", has_bounds, _WITH_BOUNDS),
        ("constraints", has_constraints, _WITH_CONSTRAINTS),
    ):
        if given and name not in able:
            problem = f"the method {method} would ignore the {what}."
            raise located(ValueError, problem, f"Use one of {', '.join(able)}.")
    return name


def _real(value: Any) -> Any:
    if any(as_array(x).dtype.kind == "c" for x in tree.flatten(value)[0]):
        raise located(ValueError, "the objective must return a real number, not a complex one.")
    return value


def _refuse_what_is_not_finite(result: Any, limits: Any) -> None:
    """Some methods report success when a NaN makes their test of progress false."""
    gradient = result.get("grad", result.get("jac"))
    is_free = limits is None or limits.lb < limits.ub  # SciPy gives a fixed one a slope of NaN.
    if not np.isfinite(result.get("fun", 0)).all() or not np.isfinite(result.x).all():
        result.success, result.message = False, "The objective is not finite at `x`."
    elif isinstance(gradient, np.ndarray) and (np.isnan(gradient) & is_free).any():
        result.success, result.message = False, "The gradient is NaN at `x`."


def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Function | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """Minimize the scalar `fun(x, *args)` with SciPy's `minimize` and exact derivatives.

    `x0` may be a tree. `fun`, the constraints and `callback` are then given such trees, `bounds`
    is a tree of `(low, high)` pairs, and the result's `x` and gradient are trees too. The method
    gets whichever it can use of the gradient, the Hessian or its products, and the constraints'
    Jacobians and Hessians, but for those that you pass yourself.
    """
    parameters, args = Parameters(x0, "x0", "minimize"), as_tuple(args)
    if isinstance(constraints, (dict, LinearConstraint, NonlinearConstraint)):
        constraints = [constraints]
    constraints = list(constraints or ())
    method = method or ("SLSQP" if constraints else "BFGS" if bounds is None else "L-BFGS-B")
    name = _method_name(method, bounds is not None, bool(constraints))

    def objective(x: Any) -> Any:
        value = fun(x, *args)
        return _real(value[0] if jac is True else value)

    def product(x: Vector, direction: Vector) -> Any:
        assert hessp is not None
        return parameters.vector(hessp(parameters.tree(x), parameters.tree(direction), *args))

    exact = Model("minimize", objective, parameters)
    given = {
        "fun": _on_vectors(fun, parameters, args, _numbers),
        "jac": _on_vectors(jac, parameters, args, parameters.vector),
        "hess": _on_vectors(hess, parameters, args, parameters.matrix),
        "hessp": hessp and product,
    }
    if jac is True:
        flatten = lambda pair: (_numbers(pair[0]), parameters.vector(pair[1]))
        given["fun"] = _on_vectors(fun, parameters, args, flatten)
    elif not jac and name == "custom":
        given.update(fun=lambda x: exact.values(x).item())
        given.update(jac=lambda x: exact.compute(model.value_and_gradient, x)[1])
    elif not jac and name not in _WITHOUT_DERIVATIVES:
        given.update(fun=lambda x: tuple(exact.compute(model.value_and_gradient, x)), jac=True)
    if hess is None and name in _WITH_HESSIAN:
        given["hess"] = lambda x: exact.compute(model.whole_hessian, x)[0]
    # A function that comes with its gradient may be a black box: trace it only if we must.
    elif hess is None and hessp is None and name in (_NEED_PRODUCTS if jac else _WITH_PRODUCTS):
        given["hessp"] = lambda x, direction: exact.compute(model.hessian_product, x, direction)[0]
    limits = None if bounds is None else flat_bounds(parameters, bounds, in_pairs=True)
    result = scipy.optimize.minimize(
        x0=parameters.start.copy(),
        method=method,
        bounds=limits,
        constraints=[_constraint(each, parameters, name) for each in constraints],
        tol=tol,
        callback=with_trees(callback, parameters),
        options=options,
        **given,
    )
    _refuse_what_is_not_finite(result, limits)
    return parameters.result(result)
