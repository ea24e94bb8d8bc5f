"""`odeint`: from the user's function, state and options to one compiled solve."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compiler import compile_program
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.canonical import canonical
from fgrad.core.errors import located
from fgrad.core.ir import Program, derivation
from fgrad.core.staging import build, stage
from fgrad.core.tracing import call
from fgrad.core.types import FLOAT64, INT64, PYTHON_SCALAR_TYPES, ArrayType
from fgrad.primitives.checks import unless_failed
from fgrad.primitives.control import parts, rederived_p
from fgrad.primitives.elementwise import convert
from fgrad.primitives.searching import checked
from fgrad.scipy.integrate.methods import METHODS, State
from fgrad.scipy.integrate.stepping import Limits, integrate
from fgrad.transforms.flags import Flags

_SCIPY_TOLERANCE = 1.49012e-8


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
    # As in SciPy, zero means no limit on the size.
    limits = Limits(rtol, atol, fnp.where(hmax == 0, np.inf, hmax), mxstep)
    field_of = lambda given: lambda y, t: call(field, [*given, *y, t])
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

    whole = build(lambda *xs: rederived_p(*xs, body=variant(()), variant=variant), types)
    return whole.replace(compiler=compile_program)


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


def _slopes(returned: Any, structure: tree.Structure) -> list[Any]:
    """What stands for each of the state's leaves. Any sequence may stand for a tuple."""
    if structure.kind is None:
        return [returned]
    if (
        issubclass(structure.kind, (list, tuple))
        and (isinstance(returned, (list, tuple)) or getattr(returned, "ndim", 0) > 0)
        and len(returned) == len(structure.children)
    ):
        children = returned
    else:
        shallow = structure._replace(children=(tree.LEAF,) * len(structure.children))
        children = shallow.flatten_up_to(returned)
    return [x for pair in zip(children, structure.children) for x in _slopes(*pair)]


def _conformed(slope: Any, like: Array, name: str) -> Array:
    slope = fnp.asarray(slope)
    if slope.shape != like.shape and not slope.size == like.size == 1:
        problem = f"odeint's {name} has shape {like.shape}, but its slope has {slope.shape}."
        raise located(ValueError, problem)
    if slope.dtype.kind == "c" and like.dtype.kind != "c":
        problem = f"odeint's {name} is real, but its slope is complex."
        raise located(TypeError, problem, "Make the initial state complex.")
    return convert(fnp.reshape(slope, like.shape), like.dtype)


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
    mxstep: Any = 100_000,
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

    def field(*arguments: Array) -> State:
        pair = structure.unflatten(arguments[:-1]), arguments[-1]
        slopes = _slopes(func(*(pair[::-1] if tfirst else pair), *extra, *args), structure)
        return [
            _conformed(x, y, f"y{path}") for x, y, path in zip(slopes, state, structure.paths())
        ]

    staged = stage(field, [*(x.type.strong for x in state), PYTHON_SCALAR_TYPES[float]], "odeint")
    program, constants = canonical(staged.program)
    default = max(_SCIPY_TOLERANCE, *(100 * float(np.finfo(x.dtype).eps) for x in state))
    atol = default if atol is None else atol
    is_shared = _is_vector(atol) or not tree.flatten(atol)[1].kind
    each = [atol] * len(state) if is_shared else _slopes(atol, structure)
    operands = [
        *constants,
        *staged.captured,
        *state,
        *(fnp.broadcast_to(fnp.asarray(a, FLOAT64), x.shape) for a, x in zip(each, state)),
        convert(times, FLOAT64),
        _scalar(default if rtol is None else rtol, "rtol"),
        _scalar(hmax, "hmax"),
        convert(fnp.minimum(_scalar(mxstep, "mxstep"), 2.0**62), INT64),
    ]
    solver = _solver(program, method, tuple(x.type.strong for x in operands))
    return structure.unflatten(call(solver, operands))
