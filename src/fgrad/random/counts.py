"""Distributions of counts.

A small mean is sampled by adding up probabilities, and a larger one by Hoermann's transformed
rejection (1993), so the time does not grow with the mean.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.operation import operation
from fgrad.core.types import FLOAT64, DType, Shape, checked_dtype
from fgrad.numpy.arguments import require
from fgrad.primitives.checks import checked
from fgrad.primitives.elementwise import convert, select, stop_gradient_p
from fgrad.primitives.expansions import LOG_ROOT_TWO_PI, polynomial
from fgrad.primitives.shapes import broadcast
from fgrad.random.continuous import open_uniform
from fgrad.random.generator import words
from fgrad.random.sampling import (
    integer_dtype,
    optional_shape,
    real_parameter,
    sample_shape,
    until_accepted,
)
from fgrad.transforms.loops import scan, while_loop

Function = Callable[..., Any]

_SMALL_MEAN = 10.0
_SEARCH_END = 80  # With a small mean, less than 1e-40 of the mass lies beyond.
_REMAINDERS = np.array([math.lgamma(k + 1) + k - k * math.log(k or 1) for k in range(16)])


def _poisson_log_mass(k: Any, mean: Any) -> Any:
    """In the form of a deviance, which keeps its digits for a huge mean."""
    last = len(_REMAINDERS) - 1
    large = fnp.maximum(k, last)
    stirling = polynomial(1 / large**2, (1 / 12, -1 / 360, 1 / 1260, -1 / 1680)) / large
    remainder = select(
        k > last,
        0.5 * fnp.log(large) + LOG_ROOT_TWO_PI + stirling,
        fnp.take(_REMAINDERS, convert(fnp.minimum(k, last), np.int64)),
    )
    return (k - mean) - k * fnp.log1p(select(k > 0, k - mean, 0) / mean) - remainder


def _by_search(key: Array, shape: Shape, first: Array, ratio: Function) -> Any:
    """`first` is the probability of 0, and `ratio(k)` that of k + 1 over that of k."""

    def step(state: Any) -> Any:
        k, count, left, mass = state
        mass = mass * ratio(k)
        going = (left > 0) & (mass > 0)
        return k + 1, count + going, select(going, left - mass, 0), mass

    start = (0.0, fnp.zeros(shape), open_uniform(key, shape, FLOAT64) - first, first)
    return while_loop(lambda state: fnp.any(state[2] > 0) & (state[0] < _SEARCH_END), step, start)[
        1
    ]


def _by_rejection(
    key: Array, shape: Shape, skipped: Array, hat: tuple[Any, ...], most: Any, log_mass: Function
) -> Any:
    curve, slope, centre, height = hat

    def propose(key: Array) -> tuple[Any, Any]:
        u = open_uniform(key, shape, FLOAT64) - 0.5
        margin = 0.5 - abs(u)
        k = fnp.floor((2 * curve / margin + slope) * u + centre)
        possible = (k >= 0) & (k <= most)
        level = open_uniform(key, shape, FLOAT64, 1) * height / (curve / margin**2 + slope)
        return k, possible & (fnp.log(level) <= log_mass(select(possible, k, 0)))

    return until_accepted(key, propose, fnp.zeros(shape), broadcast(skipped, shape))


def _constant(x: Array) -> Any:
    """A count has no slope in its parameters."""
    return stop_gradient_p(real_parameter(x, FLOAT64))


def _as_count(count: Array, dtype: DType) -> Any:
    if dtype.kind != "f":
        problem = f"a count that was drawn does not fit in {dtype}."
        count = checked(count < np.iinfo(dtype).max + 1.0, count, problem=problem)
    return convert(count, dtype)


@operation(2)
def _poisson(key: Array, lam: Array, shape: Shape | None, dtype: DType) -> Any:
    shape, lam = sample_shape(shape, lam.shape), _constant(lam)
    lam = checked((lam >= 0) & (lam < 2.0**63), lam, problem="lam must be in [0, 2**63).")
    small = lam < _SMALL_MEAN
    low, high = select(small, lam, 0), select(small, _SMALL_MEAN, lam)
    searched = _by_search(key, shape, fnp.exp(-low), lambda k: low / (k + 1))
    slope = 0.931 + 2.53 * fnp.sqrt(high)
    hat = (0.02483 * slope - 0.059, slope, high + 0.43, 1.1239 + 1.1328 / (slope - 3.4))
    accepted = _by_rejection(key, shape, small, hat, math.inf, lambda k: _poisson_log_mass(k, high))
    return _as_count(select(small, searched, accepted), dtype)


def poisson(key: Any, lam: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Poisson, with mean `lam`."""
    return _poisson(key, lam, optional_shape(shape), integer_dtype(dtype))


def _successes(key: Array, shape: Shape, n: Array, p: Array) -> Any:
    rare = fnp.minimum(p, 1 - p)
    small = n * rare < _SMALL_MEAN
    low = select(small, rare, 0)
    odds = lambda k: (n - k) / (k + 1) * (low / (1 - low))
    searched = _by_search(key, shape, fnp.exp(n * fnp.log1p(-low)), odds)

    trials, high = select(small, 2 * _SMALL_MEAN, n), select(small, 0.5, rare)
    mean = trials * high
    spread = fnp.sqrt(mean * (1 - high))
    slope = 1.15 + 2.53 * spread
    hat = (0.0248 * slope + 0.01 * high - 0.0873, slope, mean + 0.5, (2.83 + 5.1 / slope) * spread)

    def log_mass(k: Array) -> Any:  # Up to a constant.
        return _poisson_log_mass(k, mean) + _poisson_log_mass(trials - k, trials - mean)

    peak = log_mass(fnp.floor((trials + 1) * high))
    accepted = _by_rejection(key, shape, small, hat, trials, lambda k: log_mass(k) - peak)
    count = select(small, searched, accepted)
    return select(p > 0.5, n - count, count)


def _trial_count(n: Array) -> Any:
    n = _constant(n)
    return checked((n >= 0) & (n < 2.0**63), fnp.floor(n), problem="n must be in [0, 2**63).")


def _probability(p: Array) -> Any:
    p = _constant(p)
    return checked((p >= 0) & (p <= 1), p, problem="p must be in [0, 1].")


def _count_dtype(dtype: Any) -> DType:
    found = FLOAT64 if dtype is None else checked_dtype(dtype)
    require(found.kind in "iuf", f"a count needs an integer or floating-point dtype, not {found}.")
    return found


@operation(3)
def _binomial(key: Array, n: Array, p: Array, shape: Shape | None, dtype: DType) -> Any:
    shape = sample_shape(shape, n.shape, p.shape)
    return _as_count(_successes(key, shape, _trial_count(n), _probability(p)), dtype)


def binomial(key: Any, n: Any, p: Any, shape: Any = None, dtype: Any = None) -> Any:
    """The number of successes in `n` trials. As in JAX, it is a float unless `dtype` says not."""
    return _binomial(key, n, p, optional_shape(shape), _count_dtype(dtype))


@operation(3)
def _multinomial(key: Array, n: Array, p: Array, shape: Shape | None, dtype: DType) -> Any:
    require(p.ndim, "p needs an axis, with one probability for each outcome.")
    shape = sample_shape(shape, (*n.shape, 1), p.shape)
    p = fnp.moveaxis(broadcast(_probability(p), shape), -1, 0)
    remaining = fnp.flip(fnp.cumsum(fnp.flip(p, 0), 0), 0)

    def take_share(left: Array, outcome: Any) -> Any:
        count = _successes(outcome[0], shape[:-1], left, outcome[1])
        return left - count, count

    outcomes = (words(key, shape[-1:]), p / select(remaining > 0, remaining, 1))
    counts = scan(take_share, broadcast(_trial_count(n), shape[:-1]), outcomes)[1]
    return _as_count(fnp.moveaxis(counts, 0, -1), dtype)


def multinomial(key: Any, n: Any, p: Any, *, shape: Any = None, dtype: Any = None) -> Any:
    """How often each outcome along the last axis of `p` comes up in `n` trials."""
    return _multinomial(key, n, p, optional_shape(shape), _count_dtype(dtype))


@operation(2)
def _geometric(key: Array, p: Array, shape: Shape | None, dtype: DType) -> Any:
    u, p = open_uniform(key, sample_shape(shape, p.shape), FLOAT64), _constant(p)
    p = checked((p > 0) & (p <= 1), p, problem="p must be in (0, 1].")
    failures = fnp.floor(fnp.log(u) / fnp.log1p(-select(p == 1, 0.5, p)))
    return _as_count(select(p == 1, 0, failures) + 1, dtype)


def geometric(key: Any, p: Any, shape: Any = None, dtype: Any = None) -> Any:
    """The number of trials up to and including the first success."""
    return _geometric(key, p, optional_shape(shape), integer_dtype(dtype))
