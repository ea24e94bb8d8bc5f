"""From the formulas of a standard distribution to methods that are right for every input.

The formulas only see points inside the support. Here they get a location and a scale, constant
values outside the support (infinite points included), and NaN for parameters out of range.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, final

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.numpy import where
from fgrad.scipy.special.logarithms import Powers, xlog1py, xlogy
from fgrad.scipy.stats.distribution import REQUIRED, Distribution, Function, densities, nan_unless

INFINITY = math.inf
HALF_LINE = (0, INFINITY)
# As a support, this one says that `logpdf` is right at infinity too, and needs no check.
_WHOLE_LINE = (-INFINITY, INFINITY)
# Each tail method's values below the support and above it.
_LIMITS = {"cdf": (0, 1), "sf": (1, 0), "logcdf": (-INFINITY, 0), "logsf": (0, -INFINITY)}


def positive(*shapes: Array) -> Any:
    valid: Any = True
    for shape in shapes:
        valid = shape > 0 if valid is True else valid & (shape > 0)
    return valid


def _log_of(mass: Function, other_mass: Function, *arguments: Array) -> Any:
    """Near 1, only a probability's complement has the digits that its logarithm needs."""
    own = mass(*arguments)
    large = own > 0.5
    complement = where(large, other_mass(*arguments), 0)
    return where(large, xlog1py(1, -complement), xlogy(1, own))


def _tails(formulas: dict[str, Function]) -> dict[str, Function]:
    """The tail methods, each made from the others where it is not given."""
    given = {name: formula for name, formula in formulas.items() if name in _LIMITS}
    pairs = (("cdf", "sf"), ("sf", "cdf"))
    logarithms = [(own, other, given[f"log{own}"]) for own, other in pairs if f"log{own}" in given]
    for own, _, logarithm in logarithms:
        given.setdefault(own, lambda *xs, f=logarithm: fnp.exp(f(*xs)))
    for _, other, logarithm in logarithms:
        given.setdefault(other, lambda *xs, f=logarithm: 0 - fnp.expm1(f(*xs)))
    for own, other in pairs if given else ():
        given.setdefault(f"log{own}", partial(_log_of, given[own], given[other]))
    return given


@final
@dataclass(frozen=True)
class _Family:
    support: Function
    valid: Function

    def evaluate(self, formula: Function, z: Array, shapes: Any, excluded: Array) -> Any:
        low, high = self.support(*shapes)
        harmless = fnp.clip(z.dtype.type(0.5), low + 0.5, high)
        return formula(where(excluded, harmless, z), *shapes)

    def checked_scale(self, shapes: Any, scale: Array) -> Any:
        return nan_unless((scale > 0) & self.valid(*shapes), scale)

    def logpdf(self, formula: Function, x: Array, *parameters: Array) -> Any:
        *shapes, loc, scale = parameters
        scale = self.checked_scale(shapes, scale)
        z, support = (x - loc) / scale, self.support(*shapes)
        if support is _WHOLE_LINE:
            return formula(z, *shapes) - fnp.log(scale)
        outside = (z < support[0]) | (z > support[1]) | fnp.isinf(z)
        inside = self.evaluate(formula, z, shapes, outside) - fnp.log(scale)
        return where(outside, -INFINITY, inside)

    def tail(self, formula: Function, limits: Any, x: Array, *parameters: Array) -> Any:
        *shapes, loc, scale = parameters
        z, (low, high) = (x - loc) / self.checked_scale(shapes, scale), self.support(*shapes)
        below, above = z <= low, z >= high
        inside = self.evaluate(formula, z, shapes, below | above)
        return where(below, limits[0], where(above, limits[1], inside))

    def quantile(self, formula: Function, order: int, q: Array, *parameters: Array) -> Any:
        *shapes, loc, scale = parameters
        first, last = self.support(*shapes)[::order]
        q = nan_unless((q >= 0) & (q <= 1), q)
        z = formula(where((q == 0) | (q == 1), 0.5, q), *shapes)
        return (
            where(q == 0, first, where(q == 1, last, z)) * self.checked_scale(shapes, scale) + loc
        )

    def mass(self, formula: Function, logarithm: bool, x: Array, *parameters: Array) -> Any:
        *shapes, loc = parameters
        k, (low, high) = nan_unless(self.valid(*shapes), x - loc), self.support(*shapes)
        outside = (k < low) | (k > high) | (fnp.floor(k) < k) | fnp.isinf(k)
        powers: Powers = formula(where(outside, low, k), *shapes)
        return where(outside, *((-INFINITY, powers.log()) if logarithm else (0, powers.value())))

    def steps(self, formula: Function, limits: Any, x: Array, *parameters: Array) -> Any:
        *shapes, loc = parameters
        k, (low, high) = fnp.floor(nan_unless(self.valid(*shapes), x - loc)), self.support(*shapes)
        below, above = k < low, k >= high
        inside = formula(where(below | above, low, k), *shapes)
        return where(below, limits[0], where(above, limits[1], inside))


def _family(support: Any, valid: Function) -> _Family:
    return _Family(support if callable(support) else lambda *_: support, valid)


def continuous(
    name: str,
    shapes: str = "",
    support: Any = _WHOLE_LINE,
    valid: Function = positive,
    symmetric: bool = False,
    **formulas: Function,
) -> Distribution:
    """A continuous distribution.

    Args:
        shapes: The names of its parameters, before `loc` and `scale`.
        support: Its two ends, or a function of the shapes that gives them.
        valid: Says of the shapes whether they are in range.
        symmetric: The upper tail's formulas are the lower's, mirrored.
        formulas: Functions of the standardized point and the shapes, by the names of the methods.
    """
    if symmetric:
        for own, other in (("sf", "cdf"), ("logsf", "logcdf")):
            if other in formulas:
                formulas[own] = lambda z, *rest, f=formulas[other]: f(-z, *rest)
        formulas["isf"] = lambda *arguments: -formulas["ppf"](*arguments)
    family = _family(support, valid)
    methods = {m: partial(family.tail, f, _LIMITS[m]) for m, f in _tails(formulas).items()}
    for method, order in (("ppf", 1), ("isf", -1)):
        if method in formulas:
            methods[method] = partial(family.quantile, formulas[method], order)
    return Distribution(
        name,
        {**dict.fromkeys(shapes.split(), REQUIRED), "loc": 0, "scale": 1},
        **densities(partial(family.logpdf, formulas["logpdf"])),
        **methods,
    )


def discrete(
    name: str, shapes: str, support: Any, valid: Function, mass: Function, **formulas: Function
) -> Distribution:
    """Like `continuous`, on the integers. `mass` gives the probability as `Powers`."""
    family = _family(support, valid)
    return Distribution(
        name,
        {**dict.fromkeys(shapes.split(), REQUIRED), "loc": 0},
        logpmf=partial(family.mass, mass, True),
        pmf=partial(family.mass, mass, False),
        **{m: partial(family.steps, f, _LIMITS[m]) for m, f in _tails(formulas).items()},
    )
