"""`odeint`: from the user's function, state and options to one compiled solve."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.devices import CPU, device_of
from fgrad.core.errors import located
from fgrad.core.ir import Program, derivation
from fgrad.core.staging import build
from fgrad.core.tracing import call
from fgrad.core.types import FLOAT64, INT64, PYTHON_SCALAR_TYPES, ArrayType
from fgrad.primitives.checks import checked, unless_failed
from fgrad.primitives.control import parts, rederived_p
from fgrad.primitives.elementwise import convert
from fgrad.scipy.integrate.methods import METHODS, State
from fgrad.scipy.integrate.stepping import Limits, integrate
from fgrad.scipy.states import conformed, for_leaves
from fgrad.transforms.flags import Flags
from fgrad.transforms.sharing import shared_program

_SCIPY_TOLERANCE = 1.49012e-8
_MOST_STEPS = 100_000


class IntegrationError(RuntimeError):
    """The solver could not reach the last of the times."""


def _failure(method: str, t: Any, attempts: Any, mxstep: Any) -> IntegrationError:
    if attempts < mxstep:
        return located(
            IntegrationError,
            f"odeint stopped at t={t}: no step from there is small enough to meet the tolerance.",
            "The solution may blow up there, or the function may return NaN or infinity.",
        )
    return located(
        IntegrationError,
        f"odeint stopped at t={t}, after {attempts} steps towards the next of the times.",
        'If the problem is stiff, pass method="stiff". Otherwise raise mxstep or the tolerances.'
        if method == "explicit"
        else "Raise mxstep or the tolerances.",
    )


def _solve(field: Program, method: str, probed: Flags, *operands: Array) -> State:
    count = len(field.outputs)
    held = len(field.inputs) - count - 1
    parameters, y0, atol, (times, rtol, hmax, mxstep) = parts(operands, held, count, count)
    gaps = fnp.diff(times)
    is_sorted = fnp.all(fnp.isfinite(times)) & (fnp.all(gaps >= 0) | fnp.all(gaps <= 0))
    times = checked(is_sorted, times, problem="odeint's times must be finite, and rise or fall.")
    is_valid = functools.reduce(fnp.logical_and, [fnp.all(x >= 0) for x in (rtol, *atol)])
    rtol = checked(is_valid, rtol, problem="odeint's rtol and atol must not be negative.")
    hmax = checked(hmax >= 0, hmax, problem="odeint's hmax must not be negative.")
    mxstep = checked(mxstep >= 0, mxstep, problem="odeint's mxstep must not be negative.")
    # As in SciPy, zero stands for the default.
    mxstep = fnp.where(mxstep == 0, _MOST_STEPS, mxstep)
    limits = Limits(rtol, atol, fnp.where(hmax == 0, np.inf, hmax), mxstep)
    field_of = lambda given: lambda y, t: call(field, [*y, t, *given])
    states, final = integrate(
        METHODS[method], field_of, parameters, y0, times, limits, probed[: held + count]
    )
    error = functools.partial(_failure, method)
    return unless_failed(final.t != times[-1], states, error, final.t, final.attempts, mxstep)


@derivation
def _solver(field: Program, method: str, types: tuple[ArrayType, ...]) -> Program:
    @functools.cache
    def variant(probed: Flags) -> Program:
        return build(functools.partial(_solve, field, method, probed), types)

    return build(lambda *xs: rederived_p(*xs, body=variant(()), variant=variant), types, like=field)


def _is_vector(x: Any) -> bool:
    """A list of numbers is an array, as in SciPy. Other containers are trees."""
    return isinstance(x, list) and all(
        _is_vector(item) or (not tree.flatten(item)[1].kind and not fnp.ndim(item)) for item in x
    )


def _initial(leaf: Any) -> Array:
    x = fnp.asarray(leaf)
    if x.dtype == np.float16:
        raise located(TypeError, "odeint cannot control errors in float16.", "Use float32.")
    return x if x.type.inexact else convert(x, FLOAT64)


def _accepts(func: Callable[..., Any], arguments: Sequence[Any]) -> bool:
    try:
        inspect.signature(func).bind(None, None, *arguments)
    except (TypeError, ValueError):
        return False
    return True


def _arguments(func: Callable[..., Any], extra: tuple[Any, ...], args: Any) -> tuple[Any, ...]:
    """SciPy reads a tuple after `t` as all the arguments, and JAX as one of them."""
    if not isinstance(args, (tuple, list)):
        problem = f"odeint's args must be a tuple, not {type(args).__name__}."
        raise located(TypeError, problem, "For one argument, write args=(value,).")
    if args or len(extra) != 1 or type(extra[0]) is not tuple or not _accepts(func, extra[0]):
        return *extra, *args
    if _accepts(func, extra):
        raise located(
            TypeError,
            "odeint cannot tell whether the tuple after t is one argument or all of them.",
            "To spread it, as SciPy does, write args=values.",
            "To pass it whole, write args=(values,).",
        )
    return extra[0]


def _scalar(value: Any, name: str) -> Array:
    x = fnp.asarray(value)
    if x.shape or x.dtype.kind == "c":
        raise located(TypeError, f"odeint's {name} must be a real number, not {x.type}.")
    return convert(x, FLOAT64)


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    *extra: Any,
    args: Sequence[Any] = (),
    rtol: Any = None,
    atol: Any = None,
    method: str = "explicit",
    mxstep: Any = _MOST_STEPS,
    hmax: Any = np.inf,
    tfirst: bool = False,
) -> Any:
    """Solve `dy/dt = func(y, t, *extra, *args)`, and return `y` at each of the times.

    The result is differentiable with respect to `y0`, `t`, the arguments and what `func` closes
    over. It has the structure of `y0`, with time as the first axis of each array.

    Args:
        y0: The state at `t[0]`: an array, a list of numbers, or a tree of those.
        t: Times that rise throughout or fall throughout. They may repeat.
        rtol: With `atol`, bounds each step's error by `atol + rtol * abs(y)`. Both default to
            1.49e-8, or 1.2e-5 in single precision. `atol` may be an array or a tree like `y0`.
        method: "explicit", or "stiff" for problems that also have very fast decay.
        mxstep: The most steps to try between two of the times.
        hmax: The largest step. Set it if `func` has brief events that a step could pass over.
        tfirst: Call `func(t, y, ...)`, as `solve_ivp` does.

    Raises:
        IntegrationError: If the solver cannot reach the last time, also under `jit` and `vmap`.
    """
    if method not in METHODS:
        raise located(ValueError, f"odeint's method must be one of {[*METHODS]}, not {method!r}.")
    leaves, structure = tree.flatten(y0, _is_vector)
    state, times = list(map(_initial, leaves)), fnp.asarray(t)
    if times.ndim != 1 or not times.size or times.dtype.kind == "c" or not state:
        problem = (
            f"odeint needs a state and a vector of real times, not {structure} and {times.type}."
        )
        raise located(ValueError, problem)

    extra = _arguments(func, extra, args)
    if (device := device_of(state[0])) != CPU:
        times = times.to_device(device)

    def field(*arguments: Array) -> State:
        pair = structure.unflatten(arguments[:-1]), arguments[-1]
        slopes = func(*(pair[::-1] if tfirst else pair), *extra)
        return conformed(slopes, structure, state, "odeint's y", "slope")

    types = [*(x.type.strong for x in state), PYTHON_SCALAR_TYPES[float]]
    names = lambda: [*(f"y{path}" for path in structure.paths()), "t"]
    program, parameters = shared_program(field, types, "odeint", names)
    default = max(_SCIPY_TOLERANCE, *(100 * float(np.finfo(x.dtype).eps) for x in state))
    atol = default if atol is None else atol
    is_shared = _is_vector(atol) or not tree.flatten(atol)[1].kind
    each = [atol] * len(state) if is_shared else for_leaves(atol, structure)
    operands = [
        *parameters,
        *state,
        *(fnp.broadcast_to(fnp.asarray(a, FLOAT64), x.shape) for a, x in zip(each, state)),
        convert(times, FLOAT64),
        _scalar(default if rtol is None else rtol, "rtol"),
        _scalar(hmax, "hmax"),
        convert(fnp.minimum(_scalar(mxstep, "mxstep"), 2.0**62), INT64),
    ]
    solver = _solver(program, method, tuple(x.type.strong for x in operands))
    return structure.unflatten(call(solver, operands))
