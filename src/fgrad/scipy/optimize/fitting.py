"""`curve_fit`: SciPy's, given exact Jacobians and taken to full precision."""

import contextlib
import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
from scipy.optimize import OptimizeWarning

from fgrad.core.errors import located
from fgrad.core.types import FLOAT64
from fgrad.primitives.shapes import broadcast
from fgrad.scipy.optimize.bounds import flat_bounds
from fgrad.scipy.optimize.covariance import covariance
from fgrad.scipy.optimize.layout import Parameters, Vector, joined
from fgrad.scipy.optimize.observations import cleaned
from fgrad.scipy.optimize.residuals import UNBOUNDED, flat_options, on_vectors

Function = Callable[..., Any]

_TIGHTEST = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
_EVALUATIONS_PER_PARAMETER = 1000


def _inferred_start(f: Function, bounds: Any) -> Vector:
    """Ones, or a point within the bounds, for each positional parameter after the first."""
    declared = inspect.signature(f).parameters.values()
    count = sum(each.kind <= each.POSITIONAL_OR_KEYWORD for each in declared) - 1
    if count < 1:
        raise located(ValueError, "curve_fit cannot tell the number of parameters.", "Pass p0.")
    limits = flat_bounds(Parameters(np.ones(count), "p0", "curve_fit"), bounds, in_pairs=False)
    low, high = np.isfinite(limits.lb), np.isfinite(limits.ub)
    lower, upper = np.where(low, limits.lb, 0), np.where(high, limits.ub, 0)
    inside = [(lower + upper) / 2, lower + 1, upper - 1]
    return np.asarray(np.select([low & high, low, high], inside, 1.0))


def _applied(f: Function, xdata: Any, parameters: Parameters) -> Function:
    """`f` as a function of the tree, which is spread over its arguments if they fit it."""
    start = parameters.tree(parameters.start)
    try:
        signature = inspect.signature(f)
    except ValueError:  # Some built-in functions have none.
        return lambda p: f(xdata, *p)
    with contextlib.suppress(TypeError):
        if isinstance(start, dict):
            signature.bind(xdata, **start)
            return lambda p: f(xdata, **p)
        signature.bind(xdata, *start)
        return lambda p: f(xdata, *p)
    try:
        signature.bind(xdata, start)
    except TypeError:
        problem = f"p0 does not fit the parameters of the model, {signature}."
        raise located(TypeError, problem) from None
    return lambda p: f(xdata, p)


def _whitener(sigma: Any) -> Function:
    """What gives residuals, or the rows of their Jacobian, independent errors of size one."""
    if sigma is None:
        return lambda rows: rows
    if sigma.ndim == 1:
        return lambda rows: (rows.T / sigma).T
    try:
        factor = np.linalg.cholesky(sigma)
    except np.linalg.LinAlgError:
        raise located(ValueError, "a matrix sigma must be positive definite.") from None
    return partial(scipy.linalg.solve_triangular, factor, lower=True, check_finite=False)


class _Problem(NamedTuple):
    """A fit on vectors. Its methods give SciPy's full output."""

    values: Function
    slopes: Any
    ydata: Vector
    sigma: Any
    whiten: Function
    absolute_sigma: bool
    limits: Any

    def solve(self, start: Vector, method: str, options: dict[str, Any], units: Any = 1.0) -> Any:
        """SciPy sees the parameters divided by `units`."""
        if method == "lm":
            return self.by_minpack(start, options)
        residuals = lambda p: self.whiten(self.values(p * units) - self.ydata)
        slopes = lambda p: self.whiten(self.slopes(p * units) * units)
        fit = scipy.optimize.least_squares(
            residuals, start / units, slopes if callable(self.slopes) else self.slopes,
            (self.limits.lb / units, self.limits.ub / units), method,
            **{"max_nfev" if name == "maxfev" else name: x for name, x in options.items()},
        )  # fmt: skip
        if not fit.success:
            raise located(RuntimeError, f"Optimal parameters not found: {fit.message}")
        freedom = self.ydata.size - start.size
        variance = 1 if self.absolute_sigma else 2 * fit.cost / freedom if freedom > 0 else np.inf
        pcov = covariance(fit.jac / units, variance)
        return fit.x * units, pcov, {"nfev": fit.nfev, "fvec": fit.fun}, fit.message, fit.status

    def by_minpack(self, start: Vector, options: dict[str, Any]) -> Any:
        slopes = lambda _, *p: self.slopes(np.array(p))
        differences = None if self.slopes == "2-point" else self.slopes
        with warnings.catch_warnings():  # A later fit may replace this one.
            warnings.filterwarnings("ignore", "Covariance", OptimizeWarning)
            return scipy.optimize.curve_fit(
                lambda _, *p: self.values(np.array(p)), None, self.ydata, start, self.sigma,
                self.absolute_sigma, check_finite=False, bounds=self.limits, method="lm",
                jac=slopes if callable(self.slopes) else differences, full_output=True, **options,
            )  # fmt: skip

    def rescued(self, found: Any, start: Vector, options: dict[str, Any]) -> Any:
        """One long step of MINPACK's can strand a parameter where it has no effect. Then keep the
        fit of the more cautious 'trf', if that is better."""
        if (np.diag(found[1]) * np.finfo(FLOAT64).eps <= found[0] ** 2).all():
            return found
        with contextlib.suppress(RuntimeError, ValueError), np.errstate(all="ignore"):
            other = self.solve(start, "trf", options)
            if np.linalg.norm(other[2]["fvec"]) < 0.99 * np.linalg.norm(found[2]["fvec"]):
                other[2]["nfev"] += found[2]["nfev"]
                return other
        return found

    def refined(self, found: Any, method: str, options: dict[str, Any]) -> Any:
        """Go on to tolerances which, if asked for at once, would fail fits that SciPy accepts."""
        options = {name: x for name, x in options.items() if name != "x_scale"}
        units: Any = 1.0
        if method != "lm":
            # These would hardly move a parameter in small units. Powers of two change no digit.
            units = np.ldexp(
                1.0, -np.frexp(abs(self.slopes(found[0])).max(axis=0))[1].clip(-99, 99)
            )
        with contextlib.suppress(RuntimeError):
            better = self.solve(found[0], method, {**options, **_TIGHTEST}, units)
            better[2]["nfev"] += found[2]["nfev"]
            return better
        return found


def curve_fit(
    f: Function,
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *p)` to `ydata` with SciPy's `curve_fit`, and return `(popt, pcov)`.

    `p0` may be a tree. A dict is passed as keywords if `f` takes those, and any tree is passed
    whole if `f` takes one argument for it. `popt` has its structure, and `pcov[a][b]` is the
    covariance of two leaves. Unless you give a tolerance, the solution is refined until rounding
    stops it. A fit that does not converge raises `RuntimeError`.
    """
    for name in options.keys() & {"args", "kwargs"}:
        raise located(TypeError, f"curve_fit takes no {name}.", "Let the model close over them.")
    parameters = Parameters(_inferred_start(f, bounds) if p0 is None else p0, "p0", "curve_fit")
    xdata, ydata, sigma = cleaned(xdata, ydata, sigma, check_finite, nan_policy)
    limits, curve = flat_bounds(parameters, bounds, in_pairs=False), _applied(f, xdata, parameters)

    def predict(p: Any) -> Any:
        found = curve(p)
        flat = joined(found)
        if flat.size not in (1, ydata.size):
            problem = f"the model gives {flat.size} real numbers for {ydata.size} data points."
            raise located(ValueError, problem)
        shapes = {tuple(n for n in getattr(x, "shape", ()) if n != 1) for x in (found, ydata)}
        if sum(len(shape) > 1 for shape in shapes) > 1:  # Either may be flat, but not transposed.
            problem = f"the model gives the shape {found.shape}, but ydata has {ydata.shape}."
            raise located(ValueError, problem)
        return broadcast(flat, (ydata.size,))

    own = _applied(jac, xdata, parameters) if callable(jac) else jac
    values, slopes = on_vectors("curve_fit", predict, own, parameters)
    finite = np.isfinite(values(parameters.start) - ydata.ravel())
    if not finite.all():
        problem = f"the residual of point {finite.argmin()} is not finite at p0."
        raise located(ValueError, problem, "Check the data, or pass another p0.")
    options = flat_options(parameters, jac, options)
    if not options.keys() & {"maxfev", "max_nfev"}:
        options["maxfev"] = _EVALUATIONS_PER_PARAMETER * (parameters.size + 1)
    fit = _Problem(values, slopes, ydata.ravel(), sigma, _whitener(sigma), absolute_sigma, limits)
    is_bounded = np.isfinite([limits.lb, limits.ub]).any()
    chosen = method or ("trf" if is_bounded or jac == "3-point" else "lm")
    found = fit.solve(parameters.start, chosen, options)
    if jac is None and not options.keys() & {*_TIGHTEST, "callback"}:
        if not method and not is_bounded and options.keys() == {"maxfev"}:
            found = fit.rescued(found, parameters.start, options)
        found = fit.refined(found, chosen, options)
    popt, pcov, *rest = found
    if unknown := np.flatnonzero(~np.isfinite(np.diag(pcov))).tolist():
        names = ", ".join(parameters.name("popt", place) for place in unknown[:8])
        problem = f"Covariance of the parameters could not be estimated, for {names}"
        warnings.warn(problem, OptimizeWarning, stacklevel=2)
    return parameters.tree(popt), parameters.square(pcov), *(rest if full_output else ())
