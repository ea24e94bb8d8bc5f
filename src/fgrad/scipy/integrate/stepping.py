"""The adaptive loop: it chooses the steps, and interpolates within them at the user's times.

Derivatives are those of the steps taken, with their sizes held fixed. Sizes that suit the solution
may not suit its derivatives: a solution that rests at zero allows any step. So a solve that is
differentiated carries a *probe*, its derivative in one fixed direction, and bounds that error too.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.scipy.integrate.methods import Field, Method, Point, State, Step, added, mixed, scaled
from fgrad.transforms.branches import stop_gradient
from fgrad.transforms.flags import Flags, chosen
from fgrad.transforms.forward import jvp
from fgrad.transforms.loops import scan, while_loop
from fgrad.transforms.wrapper import with_arguments

# The probe may err by this many tolerances, so that it seldom changes an ordinary solve's steps.
_PROBE_SLACK = 10.0
# Where the probe rests too, nothing shows how a higher derivative moves, so steps stay short.
_FEWEST_BLIND_STEPS = 1000
_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 10.0


class Limits(NamedTuple):
    rtol: Array
    atol: State
    hmax: Array
    mxstep: Array


class Progress(NamedTuple):
    t: Array
    point: Point
    probe: Point | None
    h: Array  # The size to try next.
    attempts: Array  # Since the last of the user's times.
    last: tuple[Array, Array, State, list[State]]  # The last step's start, size, state and curve.


def _direction(arrays: Sequence[Array], flags: Flags) -> list[Array]:
    """A change of each flagged array, in which nothing cancels. It is about as large as the array,
    but at least one: the effect of a smaller change could hide below `atol`."""
    changes, start = [], 1
    for x, flag in zip(arrays, flags):
        irregular = 0.5 + fnp.arange(start, start + x.size) * 0.6180339887498949 % 1
        change = fnp.where(abs(x) < 1, 1, x) * fnp.reshape(irregular, x.shape).astype(x.dtype)
        changes.append(change if flag else fnp.zeros_like(x))
        start += x.size
    return changes


def _mean_square(state: State, before: State, after: State, limits: Limits) -> Array:
    """Of `state` as a multiple of the tolerance. NaN if the solution is not finite."""
    total = []
    for x, a, b, atol in zip(state, before, after, limits.atol):
        allowed = atol + limits.rtol * fnp.maximum(abs(a), abs(b))
        ratio = fnp.where(x == 0, 0, abs(x) / allowed)
        total.append(fnp.sum(fnp.where(fnp.isfinite(b), ratio * ratio, np.nan)))
    mean: Array = reduce(fnp.add, total) / max(1, sum(x.size for x in state))
    return mean


def _probe_error(change: Step, before: State, t: Array, h: Array, limits: Limits) -> Any:
    """A parameter in small units makes the probe so large that `atol` is lost in its rounding."""
    noise = reduce(
        fnp.maximum,
        [100 * float(np.finfo(x.dtype).eps) * fnp.max(abs(x), initial=0) for x in change.state],
    )
    limits = limits._replace(atol=[atol + noise for atol in limits.atol])
    error = _mean_square(change.error, before, change.state, limits) / _PROBE_SLACK**2
    # A derivative that does not exist, or that no step can follow, is no reason to fail.
    return fnp.where(fnp.isfinite(error) & (t + h / 1024 != t), error, 0)


def _first_size(field: Field, point: Point, t: Array, span: Array, limits: Limits) -> Any:
    """From the sizes of the state and of its first two derivatives."""
    y, slope = point
    size, speed = (fnp.sqrt(_mean_square(x, y, y, limits)) for x in (y, slope))
    is_informative = (size > 1e-5) & (speed > 1e-5) & fnp.isfinite(speed)
    trial = fnp.minimum(fnp.where(is_informative, 0.01 * size / speed, 1e-6), abs(span))
    signed = fnp.copysign(trial, span)
    change = mixed([1, -1], [field(added(y, scaled(signed, slope)), t + signed), slope])
    pace = fnp.fmax(speed, fnp.sqrt(_mean_square(change, y, y, limits)) / trial)
    guess = fnp.fmin(100 * trial, fnp.where(fnp.isfinite(pace), (0.01 / pace) ** 0.2, trial))
    return fnp.copysign(fnp.maximum(guess, 100 * abs(fnp.spacing(t))), span)


def _interpolated(last: tuple[Array, Array, State, list[State]], t: Array) -> State:
    start, h, y, curve = last
    fraction, total = (t - start) / h, curve[-1]
    for number in reversed(range(len(curve))):
        below = curve[number - 1] if number else y
        total = added(below, scaled(1 - fraction if number % 2 else fraction, total))
    return total


def integrate(
    method: Method,
    field_of: Callable[[Sequence[Array]], Field],
    parameters: Sequence[Array],
    y0: State,
    times: Array,
    limits: Limits,
    probed: Flags,
) -> tuple[State, Progress]:
    """The state at each time, and how far the solver got.

    `probed` says which of the parameters and of the state's arrays are being differentiated.
    """
    field, limits, end = field_of(parameters), stop_gradient(limits), stop_gradient(times[-1])
    span = end - stop_gradient(times[0])
    sign = fnp.copysign(1.0, span)
    held = stop_gradient(list(parameters))
    places = chosen(range(len(held)), probed)
    moved = [held[place] for place in places]
    moves = _direction(moved, (True,) * len(moved))

    def carried(function: Any, point: Any, probe: Any) -> Any:
        """The change in `function(field, point)` along the probe's direction."""
        varied = lambda moved, point: function(field_of(with_arguments(held, places, moved)), point)
        return jvp(varied, (moved, stop_gradient(point)), (moves, probe))[1]

    def attempt(now: Progress) -> Progress:
        t = stop_gradient(now.t)
        wanted = fnp.minimum(abs(now.h), limits.hmax)
        is_last = sign * (t + sign * wanted - end) >= 0
        # Far from zero the times are coarse, and the state must move as far as the time does.
        h = fnp.where(is_last, end, t + sign * wanted) - t
        step = method.step(field, now.point, now.t, h)
        estimate, before, reached = stop_gradient((step.error, now.point[0], step.state))
        error = _mean_square(estimate, before, reached, limits)
        probe = None
        if now.probe is not None:
            change: Step = carried(lambda f, at: method.step(f, at, t, h), now.point, now.probe)
            error = fnp.maximum(error, _probe_error(change, now.probe[0], t, h, limits))
            probe = change.state, change.slope
        # Rounding must not leave the last step short of the end.
        arrival = now.t + h + fnp.where(is_last, end - (t + h), 0)
        last = now.t, h, now.point[0], step.curve
        after = Progress(arrival, (step.state, step.slope), probe, h, now.attempts, last)
        factor = fnp.fmax(
            _SAFETY * fnp.exp(fnp.log(error) * (-0.5 / method.error_order)), _MOST_SHRINKING
        )
        kept: Progress = tree.map_leaves(lambda a, b: fnp.where(error <= 1, a, b), after, now)
        size = fnp.minimum(abs(h), wanted) * fnp.minimum(factor, _MOST_GROWTH)
        if now.probe is not None:
            size = fnp.where(error == 0, fnp.minimum(size, abs(span) / _FEWEST_BLIND_STEPS), size)
        return kept._replace(h=sign * size, attempts=now.attempts + 1)

    def advance(now: Progress, target: Array) -> tuple[Progress, State]:
        def is_short(now: Progress) -> Any:
            return sign * now.t < sign * target

        def goes_on(now: Progress) -> Any:
            return is_short(now) & (now.attempts < limits.mxstep) & (now.t + now.h != now.t)

        now = while_loop(goes_on, attempt, now)
        # A failure keeps its count, so that no later interval tries again.
        now = now._replace(attempts=fnp.where(is_short(now), now.attempts, 0))
        return now, _interpolated(now.last, target)

    t0, probe = times[0], None
    slope = field(y0, t0)
    h = _first_size(field_of(held), stop_gradient((y0, slope)), stop_gradient(t0), span, limits)
    if any(probed):
        change = _direction(stop_gradient(y0), probed[len(held) :])
        probe = change, carried(lambda f, y: f(y, stop_gradient(t0)), y0, change)
    flat = [[fnp.zeros_like(x) for x in y0]] * (method.curve_terms - 1)
    last = t0, fnp.ones(()), y0, [slope, *flat]
    first = Progress(t0, (y0, slope), probe, h, fnp.zeros((), np.int64), last)
    final, states = scan(advance, first, times[1:])
    return [fnp.concatenate([x[None], rest]) for x, rest in zip(y0, states)], final
