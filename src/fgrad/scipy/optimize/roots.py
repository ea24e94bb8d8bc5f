"""`root` and `fixed_point`, which are differentiated through their equations, not their steps."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array, DerivativeTracer
from fgrad.core.conversion import as_array
from fgrad.core.errors import Source, TracedValueError, located, user_source
from fgrad.core.ir import Program, derivation
from fgrad.core.staging import build
from fgrad.core.stateful import Stateful, unwrapped
from fgrad.core.tracing import STATE, call
from fgrad.primitives.checks import unless_failed
from fgrad.primitives.elementwise import convert
from fgrad.scipy.optimize import iterations
from fgrad.scipy.optimize.iterations import CONVERGED, Outcome, Settings
from fgrad.scipy.optimize.layout import Layout, as_tuple, joined
from fgrad.scipy.optimize.linearizing import Coupled, kind_of
from fgrad.scipy.states import conformed
from fgrad.transforms.branches import stop_gradient
from fgrad.transforms.flags import Flags, chosen, spread
from fgrad.transforms.forward import call_jvp, or_zeros
from fgrad.transforms.implicit import implicit_p
from fgrad.transforms.sharing import shared_program

Function = Callable[..., Any]

_MESSAGES = {
    CONVERGED: "The solution converged.",
    iterations.TOO_MANY_STEPS: "The limit on steps or evaluations was reached.",
    iterations.STALLED: "No step reduces the residual: there is no solution nearby.",
    iterations.NOT_FINITE: "The function or the unknowns are not finite.",
}
# A variable does not say how often it will be differentiated.
_ORDERS_FOR_VARIABLES = 8
_FIXED_POINT_METHODS = {
    "newton": iterations.newton,
    "del2": iterations.steffensen,
    "iteration": iterations.iteration,
}


class RootResult(OptimizeResult):  # type: ignore[misc]
    """SciPy's result as a tree, which a function under `jit` or `vmap` may return."""

    @property
    def message(self) -> Any:
        """The status in words, or an array of them for a batch."""
        words = np.vectorize(_MESSAGES.get, [object])(np.asarray(self.status))
        return words[()]

    def __missing__(self, name: str) -> Any:
        if name != "message":
            raise KeyError(name)
        return self.message

    def __repr__(self) -> str:
        return f"RootResult({', '.join(f'{name}={value}' for name, value in self.items())})"


tree.register_node(
    RootResult,
    lambda result: (result.values(), tuple(result)),
    lambda names, values: RootResult(zip(names, values)),
)


def _poison(outcome: Outcome) -> Any:
    """A factor that makes a failed solve NaN, and its derivatives too."""
    return convert(fnp.where(outcome.status == CONVERGED, 1.0, np.nan), outcome.x.dtype)


@derivation
def _slope(residual: Program, moving: Flags) -> Program:
    """The implicit function theorem: `(x, *operands, *tangents)` to the tangent of `x`."""

    def tangent(x: Array, *rest: Array) -> list[Array]:
        operands, tangents = rest[: len(moving)], spread(rest[len(moving) :], moving)
        jacobian = kind_of(residual).of(lambda x: call(residual, [x, *operands])[0], x)
        (change,) = call_jvp(residual, [x, *operands], [None, *tangents])[1]
        return [-jacobian.solve_or_nan(or_zeros(change, x.type))]

    return build(tangent, [*residual.input_types, *chosen(residual.input_types[1:], moving)])


@derivation
def _solver(residual: Program, method: Function, settings: Settings) -> Program:
    """From `(start, *operands)` to the solution, followed by the outcome of the iteration."""

    def solve(start: Array, *operands: Array) -> list[Array]:
        start, *fixed = stop_gradient([start, *operands])
        f = lambda x: call(residual, [x, *fixed])[0]
        outcome = method(f, start, kind_of(residual), settings)
        x = implicit_p(outcome.x, *operands, slope=functools.partial(_slope, residual))
        return [x * _poison(outcome), *outcome]

    return build(solve, residual.input_types, like=residual)


def _orders(x: Any) -> int:
    """How many times a value may be differentiated."""
    count = _ORDERS_FOR_VARIABLES if isinstance(x, Stateful) and x._is_tracked() else 0
    x = unwrapped(x)
    while isinstance(x, DerivativeTracer):
        count, x = count + 1, x.value
    return count


def _solve_in_python(
    f: Function, start: Array, method: Function, settings: Settings
) -> tuple[Array, Outcome]:
    """For a function that needs its values, and so has no program to differentiate.

    Each Newton step from the solution makes one more order of its derivatives exact, so it takes
    one for each transform that is differentiating the residual.
    """
    fixed: Function = lambda x: stop_gradient(unwrapped(x))

    class Fixed(Coupled):
        @classmethod
        def of(cls, _: Function, x: Array) -> Coupled:
            """The search's own function has lost its slope in `x`, with all the others."""
            return cls(fixed(Coupled.of(f, x).matrix))

    with np.errstate(all="ignore"):
        outcome = method(lambda x: fixed(f(x)), fixed(start), Fixed, settings)
        x = outcome.x
        if orders := _orders(f(x)):
            jacobian = Fixed.of(f, x)
        for _ in range(orders):
            residual = f(x)
            x = x - jacobian.solve_or_nan(residual - fixed(residual))
        return x * _poison(outcome), outcome


def _solve(
    name: str, f: Function, start: Array, method: Function, settings: Settings
) -> tuple[Array, Outcome]:
    try:
        residual, operands = shared_program(f, [start.type.strong], name)
    except TracedValueError:
        if STATE.abstract:
            raise
    else:
        x, *outcome = call(_solver(residual, method, settings), [start, *operands])
        return x, Outcome(*outcome)
    return _solve_in_python(f, start, method, settings)


def _settings(start: Array, tolerance: Any, steps: Any, evaluations: Any = None) -> Settings:
    if not (tolerance or 0) >= 0 or steps < 0:
        raise located(ValueError, "the tolerance and the number of steps must not be negative.")
    if tolerance is not None:
        tolerance = max(float(tolerance), 4 * float(np.finfo(start.dtype).eps))
    return Settings(tolerance, int(steps), int(evaluations or sys.maxsize))


def _square(value: Any, x: Array) -> Array:
    flat = joined(value)
    if flat.size != x.size:
        raise located(
            ValueError,
            f"root has {x.size} real unknowns, but the function returns {flat.size} numbers.",
            "For more equations than unknowns, use least_squares. For complex ones, start complex.",
        )
    return convert(flat, x.dtype)


def root(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    *,
    tol: float | None = None,
    options: dict[str, Any] | None = None,
) -> RootResult:
    """Solve `fun(x, *args) == 0` from `x0`, which may be a tree.

    The result's `x` can be differentiated, to any order, by `args` and by whatever `fun` closes
    over. As in SciPy, a solve that fails has `success` false; its `x` and the derivatives of `x`
    are then NaN, and `last_x` is where it stopped. The method is Powell's hybrid one, with exact
    Jacobians. `tol` bounds the last step relative to `x`; `options` may hold `xtol`, which is the
    same, `maxiter` and `maxfev`.
    """
    layout, args, given = Layout(x0, "x0"), as_tuple(args), dict(options or {})
    start = joined(layout.leaves)
    limits = given.pop("xtol", tol), given.pop("maxiter", 200), given.pop("maxfev", None)
    if method.lower() != "hybr":
        raise located(ValueError, f"root has only the method 'hybr', not {method!r}.")
    if given:
        problem = f"root has the options xtol, maxiter and maxfev, but not {', '.join(given)}."
        raise located(ValueError, problem)
    f = lambda x: _square(fun(layout.rebuilt(x), *args), x)
    x, outcome = _solve("root", f, start, iterations.newton, _settings(start, *limits))
    is_array = layout.structure.kind is None
    return RootResult(
        x=layout.rebuilt(x),
        success=outcome.status == CONVERGED,
        status=outcome.status,
        fun=layout.rebuilt(outcome.residual) if is_array else outcome.residual,
        last_x=layout.rebuilt(outcome.x),
        nit=as_array(outcome.steps),
        nfev=as_array(outcome.evaluations),
    )


def _failure(source: Source | None, status: Any, steps: Any, x: Any) -> Exception:
    problem = f"fixed_point failed to converge after {steps} iterations, at {x}."
    return located(RuntimeError, problem, _MESSAGES[int(status)], source=source)


def fixed_point(
    func: Function,
    x0: Any,
    args: Any = (),
    xtol: float | None = None,
    maxiter: int = 500,
    method: str = "newton",
) -> Any:
    """Find `x` with `func(x, *args) == x` from `x0`, which may be a tree.

    It is differentiated as `root` is. As in SciPy, a solve that fails raises `RuntimeError`,
    compiled or not. "newton" is the method of `root`; "del2" and "iteration" are SciPy's, and need
    no Jacobian until the result is differentiated.
    """
    if method not in _FIXED_POINT_METHODS:
        problem = f"fixed_point has the methods {list(_FIXED_POINT_METHODS)}, not {method!r}."
        raise located(ValueError, problem)
    layout, args = Layout(x0, "x0"), tuple(args) if isinstance(args, list) else as_tuple(args)
    start = joined(layout.leaves)

    def f(x: Array) -> Any:
        image = func(layout.rebuilt(x), *args)
        leaves = conformed(image, layout.structure, layout.leaves, "fixed_point's x", "image")
        return joined(leaves) - x

    settings = _settings(start, xtol, maxiter)
    x, outcome = _solve("fixed_point", f, start, _FIXED_POINT_METHODS[method], settings)
    error = functools.partial(_failure, user_source())
    details = map(as_array, (outcome.status, outcome.steps, outcome.x))
    return layout.rebuilt(unless_failed(outcome.status != CONVERGED, [x], error, *details)[0])
