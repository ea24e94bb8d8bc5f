"""The iterations behind `root` and `fixed_point`, written so that they compile whole.

Each takes the residual `f`, which is zero at a solution. Separate equations run side by side,
each with a status of its own, and one that has ended keeps its value.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.scipy.optimize.linearizing import Coupled
from fgrad.transforms.loops import while_loop

Function = Callable[..., Any]

RUNNING, CONVERGED, TOO_MANY_STEPS, STALLED, NOT_FINITE = range(5)
# Steps that are negligible beside the whole solution go on for the sake of its small elements,
# which may be zero and so never be precise. One that gains little costs more.
_MOST_REFINEMENTS, _IDLE_REFINEMENT = 80, 16
_MOST_REJECTIONS = 64
# Equations whose slopes are within this factor keep the weights that the user gave them.
_SAME_UNITS = 100


class Settings(NamedTuple):
    tolerance: float | None
    most_steps: int
    most_evaluations: int


class Outcome(NamedTuple):
    x: Any
    residual: Any
    status: Any
    steps: Any
    evaluations: Any


class _Search(NamedTuple):
    """What Newton's method carries for each system."""

    x: Any
    residual: Any
    status: Any
    rows: Any  # The unit of each residual, from the largest slope that it has had.
    scale: Any  # Of each unknown: the largest effect that it has had, in those units.
    radius: Any  # Of the trust region, in scaled unknowns.
    newton: Any  # The last full step.
    is_trusted: Any  # Whether one of the last small steps halved the residual, or had no need to.
    refinements: Any


def _chosen(condition: Any, new: Any, old: Any) -> Any:
    return tree.map_leaves(lambda a, b: fnp.where(condition, a, b), new, old)


def _norm(kind: type[Coupled], x: Any) -> Any:
    """The Euclidean norm, without overflow or underflow."""
    size = kind.largest(abs(x))
    return size * fnp.sqrt(kind.total((x / fnp.where(size == 0, 1, size)) ** 2))


def _dogleg(jacobian: Coupled, residual: Any, newton: Any, scale: Any) -> Function:
    """From a radius to the step of that length along Powell's path, which leads downhill to the
    lowest point in that direction and from there to Newton's."""
    kind = type(jacobian)
    size = _norm(kind, residual)
    gradient = jacobian.transposed_times(residual / size) / scale
    slope = _norm(kind, gradient)
    downhill = fnp.where(slope > 0, -gradient / slope, 0)
    to_lowest = fnp.where(
        slope > 0, size * slope / _norm(kind, jacobian.times(downhill / scale)) ** 2, 0
    )
    leg = newton * scale - to_lowest * downhill
    leg = leg / _norm(kind, leg)
    along = kind.total(downhill * leg)

    def step(radius: Any) -> Any:
        share = fnp.minimum(to_lowest / radius, 1)
        rest = fnp.sqrt((share * along) ** 2 + 1 - share**2) - share * along
        bent = radius * (share * downhill + fnp.where((share < 1) & (rest > 0), rest * leg, 0))
        return fnp.where(_norm(kind, newton * scale) <= radius, newton, bent / scale)

    return step


def _regular(jacobian: Coupled) -> Coupled:
    """An invertible matrix near one with entries up to 1, so that a flat start gives a step."""
    shift = jacobian.identity() * float(np.finfo(jacobian.matrix.dtype).eps ** 0.5)
    return type(jacobian)(jacobian.matrix + fnp.where(jacobian.is_singular(), shift, 0))


def _is_root(f: Function, kind: type[Coupled], last: _Search, negligible: Any) -> Any:
    """Steps are small at a cusp or a pole too, so look a little way to both sides.

    A root has far larger residuals around it. And either Newton's model was seen to hold, or only
    rounding errors are left and the residual has opposite signs on the two sides.
    """
    length = kind.largest(abs(last.newton))
    relative = kind.largest(fnp.where(last.newton == 0, 0, abs(last.newton / last.x)))
    in_proportion = float(np.finfo(last.x.dtype).eps ** 0.5) * length / relative
    above_rounding = fnp.where(last.refinements > 0, negligible, in_proportion)
    offset = 64 * fnp.maximum(above_rounding, length) * (last.newton / length)
    ahead, behind = (f(last.x + side) / last.rows for side in (offset, -offset))
    crosses = kind.total(ahead / _norm(kind, ahead) * behind) < 0
    size = _norm(kind, last.residual / last.rows)
    is_low = 16 * size <= fnp.fmax(_norm(kind, ahead), _norm(kind, behind))
    return (size == 0) | (is_low & (last.is_trusted | crosses))


def newton(f: Function, start: Array, kind: type[Coupled], settings: Settings) -> Outcome:
    """Newton's method, kept within a trust region by Powell's dogleg."""
    epsilon = float(np.finfo(start.dtype).eps)
    tolerance = settings.tolerance or epsilon**0.75
    typical = kind.largest(abs(start))
    typical = fnp.where(typical == 0, 1, fnp.minimum(typical, 1))

    def negligible(x: Any) -> Any:
        return epsilon**0.5 * fnp.maximum(kind.largest(abs(x)), typical)

    def advance(state: tuple[_Search, Any, Any]) -> tuple[_Search, Any, Any]:
        now, steps, evaluations = state
        exact = kind.of(f, now.x)
        slopes = kind(fnp.where(fnp.isfinite(exact.matrix), exact.matrix, exact.identity()))
        sizes = slopes.row_sizes()
        sizes = fnp.minimum(_SAME_UNITS * sizes, kind.largest(sizes))
        rows = fnp.maximum(sizes, fnp.where(steps == 0, 0, now.rows))
        rows = fnp.where(rows == 0, 1, rows)
        jacobian, error = _regular(slopes.with_rows_divided(rows)), now.residual / rows
        full, size = -jacobian.solve(error), _norm(kind, error)
        scale = fnp.maximum(now.scale, jacobian.column_sizes())
        scale = fnp.where(scale == 0, 1, scale)
        is_smooth = kind.every(fnp.isfinite(exact.matrix))
        rounding = 2 * epsilon * kind(abs(slopes.matrix)).times(abs(now.x))
        is_rounding = kind.every(abs(now.residual) <= rounding)
        is_within = kind.every(abs(full) <= tolerance * abs(now.x))
        is_precise = is_smooth & (is_within | is_rounding)
        # Rounding errors hide the progress of so small a step, which is taken wherever f is finite.
        is_small = is_smooth & (is_within | kind.every(abs(full) <= negligible(now.x)))
        path = _dogleg(jacobian, error, full, scale)

        def attempt(trial: tuple[Any, ...]) -> tuple[Any, ...]:
            (searching, _, _, radius), count = trial
            is_forced = is_small & (count == 0)
            step = fnp.where(is_forced, full, path(radius))
            found = f(now.x + step)
            gain = size - _norm(kind, found / rows)
            promised = size - _norm(kind, error + jacobian.times(step))
            accepted = (gain > fnp.maximum(1e-4 * promised, 0)) | (is_forced & fnp.isfinite(gain))
            length = fnp.fmin(_norm(kind, step * scale), fnp.where(is_forced, np.inf, radius))
            grown = fnp.where(gain > 0.75 * promised, fnp.maximum(radius, 2 * length), radius)
            shrunk = fnp.where(accepted, length / 2, length / 4)
            radius = fnp.where(accepted & (is_forced | (gain > 0.1 * promised)), grown, shrunk)
            moved = _chosen(accepted, (now.x + step, found), (now.x, now.residual))
            return _chosen(searching, (~accepted, *moved, radius), trial[0]), count + 1

        is_running = now.status == RUNNING
        widest = 100 * fnp.maximum(_norm(kind, now.x * scale), size)
        first = (is_running, now.x, now.residual, fnp.where(steps == 0, widest, now.radius))
        (failed, x, residual, radius), count = while_loop(
            lambda trial: fnp.any(trial[0][0]) & (trial[1] < _MOST_REJECTIONS), attempt, (first, 0)
        )
        left = _norm(kind, residual / rows)
        is_trusted = is_rounding | (left <= size / 2) | (now.is_trusted & (now.refinements > 0))
        is_refining = is_small & ~is_precise & kind.every(x == now.x + full)
        cost = fnp.where(left <= 0.9 * size, 1, _IDLE_REFINEMENT)
        refinements = fnp.where(is_refining, now.refinements + cost, 0)
        has_converged = (left == 0) | is_precise | (refinements >= _MOST_REFINEMENTS)
        status = fnp.where(has_converged, CONVERGED, fnp.where(failed, STALLED, RUNNING))
        new = _Search(x, residual, status, rows, scale, radius, full, is_trusted, refinements)
        return _chosen(is_running, new, now), steps + 1, evaluations + count

    def goes_on(state: tuple[_Search, Any, Any]) -> Any:
        within = (state[1] < settings.most_steps) & (state[2] < settings.most_evaluations)
        return within & fnp.any(state[0].status == RUNNING)

    residual, zeros = f(start), fnp.zeros_like(start)
    is_root, is_finite = kind.every(residual == 0), kind.every(fnp.isfinite(residual + start))
    status = fnp.where(is_finite, fnp.where(is_root, CONVERGED, RUNNING), NOT_FINITE)
    first = _Search(start, residual, status, zeros + 1, zeros, typical, zeros, is_root, status * 0)
    last, steps, evaluations = while_loop(goes_on, advance, (first, 0, 1))

    is_false = (last.status == CONVERGED) & ~_is_root(f, kind, last, negligible(last.x))
    status = fnp.where(is_false, STALLED, last.status)
    status = fnp.where(status == RUNNING, TOO_MANY_STEPS, status)
    return Outcome(last.x, last.residual, fnp.max(status), steps, evaluations + 2)


def _repeated(f: Function, start: Array, settings: Settings, accelerated: bool) -> Outcome:
    """Repeat `x = x + f(x)`, until each element has settled or is lost in rounding."""
    epsilon = float(np.finfo(start.dtype).eps)
    tolerance = settings.tolerance or epsilon**0.5
    first_size = fnp.minimum(fnp.max(abs(start)), 1)

    def advance(now: Outcome) -> Outcome:
        residual = step = f(now.x)
        if accelerated:
            second = f(now.x + residual)
            bend = second - residual
            step = fnp.where(bend == 0, residual + second, -residual * (residual / bend))
        x = now.x + step
        noise = 4 * epsilon * fnp.maximum(fnp.max(abs(x)), first_size)
        # An extrapolation also stands still where the function is merely steep.
        is_near = abs(residual) <= tolerance**0.5 * abs(x) + noise
        has_settled = fnp.all(is_near & (abs(step) <= tolerance * abs(x) + noise))
        status = fnp.where(has_settled, CONVERGED, RUNNING)
        status = fnp.where(fnp.all(fnp.isfinite(x)), status, NOT_FINITE)
        return Outcome(x, residual, status, now.steps + 1, now.evaluations + 1 + accelerated)

    last: Outcome = while_loop(
        lambda now: (now.status == RUNNING) & (now.steps < settings.most_steps),
        advance,
        Outcome(start, fnp.zeros_like(start), RUNNING, 0, 0),
    )
    return last._replace(status=fnp.where(last.status == RUNNING, TOO_MANY_STEPS, last.status))


def iteration(f: Function, start: Array, _: type[Coupled], settings: Settings) -> Outcome:
    return _repeated(f, start, settings, accelerated=False)


def steffensen(f: Function, start: Array, _: type[Coupled], settings: Settings) -> Outcome:
    return _repeated(f, start, settings, accelerated=True)
