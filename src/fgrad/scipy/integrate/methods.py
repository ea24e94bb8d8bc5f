"""One step of each method. A state is a list of arrays, and the step's size has a sign.

The coefficients are those of DOPRI5 and RODAS, from Hairer, Norsett and Wanner's "Solving Ordinary
Differential Equations".
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.types import real_dtype
from fgrad.primitives.elementwise import convert
from fgrad.primitives.linalg import identity_like, inverse, slogdet
from fgrad.primitives.vectors import from_real_vector, real_vector
from fgrad.transforms.forward import jvp
from fgrad.transforms.jacobians import jacfwd

State = list[Array]
Point = tuple[State, State]  # A state and its slope.
Field = Callable[[State, Array], State]


class Step(NamedTuple):
    """At the fraction s of the step, the solution is y + s * (c0 + (1 - s) * (c1 + s * ...)),
    where the c's are `curve`."""

    state: State
    slope: State
    error: State
    curve: list[State]


class Method(NamedTuple):
    step: Callable[[Field, Point, Array, Array], Step]  # (field, point, t, h)
    error_order: int
    curve_terms: int


def scaled(factor: Array, state: State) -> State:
    """Time is float64, which must not widen the state."""
    return [convert(factor, real_dtype(x.dtype)) * x for x in state]


def mixed(weights: Sequence[float], states: Sequence[State]) -> State:
    return [
        reduce(
            fnp.add, [x if weight == 1 else weight * x for weight, x in zip(weights, xs) if weight]
        )
        for xs in zip(*states)
    ]


def added(*states: State) -> State:
    return mixed([1] * len(states), states)


# ---- Dormand and Prince's explicit pair, of orders 5 and 4

_NODES = [1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1]
_WEIGHTS = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
_QUARTIC = [
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
]


def _explicit_step(field: Field, point: Point, t: Array, h: Array) -> Step:
    y, slope = point
    slopes = [slope]
    for node, weights in zip(_NODES, _WEIGHTS):
        change = scaled(h, mixed(weights, slopes))
        end = added(y, change)
        slopes.append(field(end, t + node * h))
    bend = mixed([1, -1], [scaled(h, slope), change])
    twist = mixed([1, -1, -1], [change, scaled(h, slopes[-1]), bend])
    curve = [change, bend, twist, scaled(h, mixed(_QUARTIC, slopes))]
    return Step(end, slopes[-1], scaled(h, mixed(_ERROR, slopes)), curve)


# ---- A Rosenbrock pair of orders 4 and 3: L-stable, with no iteration that could fail to converge

_GAMMA = 0.25
_STIFF_NODES = [0, 0.386, 0.21, 0.63, 1, 1]
_DRIFTS = [0.25, -0.1043, 0.1035, -0.0362, 0, 0]
_FIFTH_POINT = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950]
_POINTS = [
    [],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _FIFTH_POINT,
    [*_FIFTH_POINT, 1],
]
_COUPLINGS = [
    [],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160],
    [
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ],
]
_STIFF_CURVE = [
    [*_FIFTH_POINT, 1, 1],
    [
        10.12623508344586,
        -7.487995877610167,
        -34.80091861555747,
        -7.992771707568823,
        1.025137723295662,
    ],
    [
        -0.6762803392801253,
        6.087714651680015,
        16.43084320892478,
        24.76722511418386,
        -6.594389125716872,
    ],
]


def _finite(slopes: Array) -> Any:
    """An infinite slope, as of a square root at zero, would hold the state still and show no error.
    Without it the step has a lower order, which its estimated error does show."""
    return fnp.where(fnp.isfinite(slopes), slopes, 0)


def _stiff_error(fifth: Array, sixth: Array, undamped: Array, end: Array) -> Any:
    """The last stage, damped by the Jacobian, unless that does not hold across the step.

    The last two stages are Newton steps on one equation. If the first one gained nothing, the
    Jacobian is far too steep, as that of a square root is near zero, and hides the error.
    """
    is_stuck = (10 * abs(fifth - sixth) < abs(sixth)) & (1000 * abs(sixth) > abs(end))
    return fnp.where(is_stuck, undamped, sixth)


def _stiff_step(field: Field, point: Point, t: Array, h: Array) -> Step:
    y, slope = point
    # Complex numbers become pairs of real ones, so that the field need not be holomorphic.
    slopes = jacfwd(lambda vector: real_vector(field(from_real_vector(vector, y), t)))
    jacobian = _finite(slopes(real_vector(y)))
    drift = scaled(h, [*map(_finite, jvp(lambda t: field(y, t), (t,), (np.float64(1),))[1])])
    matrix = scaled(1 / (_GAMMA * h), [identity_like(jacobian)])[0] - jacobian
    # A singular matrix gives NaN, for which the step is tried again with another size.
    inverted = inverse(matrix, singular=slogdet(matrix)[0] == 0)
    stages: list[State] = []
    for node, weight, place, coupling in zip(_STIFF_NODES, _DRIFTS, _POINTS, _COUPLINGS):
        side = slope
        if stages:
            side = field(added(y, mixed(place, stages)), t + node * h)
            side = added(side, scaled(1 / h, mixed(coupling, stages)))
        stage = inverted @ real_vector(mixed([1, weight], [side, drift]))
        stages.append(from_real_vector(stage, y))
    curve = [mixed(weights, stages) for weights in _STIFF_CURVE]
    end = added(y, curve[0])
    error = list(map(_stiff_error, stages[-2], stages[-1], scaled(_GAMMA * h, side), end))
    return Step(end, field(end, t + h), error, curve)


METHODS = {"explicit": Method(_explicit_step, 5, 4), "stiff": Method(_stiff_step, 4, 3)}
