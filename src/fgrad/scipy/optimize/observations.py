"""The data of a fit: its conversion, its checks, and its missing values."""

import contextlib
from typing import Any

import numpy as np

from fgrad.core.array import Tracer
from fgrad.core.conversion import borrow
from fgrad.core.errors import located
from fgrad.scipy.optimize.layout import Vector, known


def _floats(value: Any, name: str) -> Vector:
    value = known(value, "curve_fit")
    if hasattr(value, "to_numpy") and hasattr(value, "isna"):
        value = value.to_numpy(float, na_value=np.nan)
    array = borrow(value)
    if array.dtype.kind == "c":
        raise located(ValueError, f"{name} must be real.", "Use least_squares for complex data.")
    return np.asarray(array, float)


def cleaned(
    xdata: Any, ydata: Any, sigma: Any, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, Vector, Any]:
    """The data, checked, and without the points that `nan_policy` omits."""
    if nan_policy not in (None, "raise", "omit"):
        raise located(ValueError, f"nan_policy is None, 'raise' or 'omit', not {nan_policy!r}.")
    ydata = _floats(ydata, "ydata")
    if isinstance(xdata, (list, tuple, np.ndarray, Tracer)):
        with contextlib.suppress(ValueError):  # Arrays of different shapes stay apart.
            xdata = _floats(xdata, "xdata")
    if sigma is not None:
        sigma = _floats(sigma, "sigma")
        if sigma.size == 1 or sigma.shape == ydata.shape:
            sigma = np.broadcast_to(sigma.ravel(), ydata.size)
        elif sigma.shape not in ((ydata.size,), (ydata.size, ydata.size)):
            raise located(ValueError, f"sigma of shape {sigma.shape} does not fit {ydata.shape}.")
    if nan_policy == "omit" and not check_finite:
        missing = np.isnan(ydata)
        if hasattr(xdata, "isna"):
            missing |= np.asarray(xdata.isna()).reshape(len(xdata), -1).any(axis=1)
        elif isinstance(xdata, np.ndarray) and xdata.shape[-ydata.ndim :] == ydata.shape:
            missing |= np.isnan(xdata).reshape(-1, *ydata.shape).any(axis=0)
        elif missing.any():
            problem = "nan_policy='omit' needs pandas data, or the points on xdata's last axis."
            raise located(ValueError, problem)
        if missing.any():
            xdata = xdata[~missing] if hasattr(xdata, "isna") else xdata[..., ~missing]
            ydata, kept = ydata[~missing], ~missing.ravel()
            sigma = None if sigma is None else sigma[np.ix_(*[kept] * sigma.ndim)]
    elif check_finite is not False or nan_policy:
        column = getattr(xdata, "ndim", 0) == 1 and xdata.dtype.kind == "f"
        numbers = _floats(xdata, "xdata") if column or isinstance(xdata, np.ndarray) else 0
        for name, data in (("xdata", numbers), ("ydata", ydata)):
            if (np.isnan(data) if nan_policy else ~np.isfinite(data)).any():
                problem = f"{name} must not contain infinities or NaN."
                raise located(ValueError, problem, "To skip missing values, set nan_policy='omit'.")
    if sigma is not None and not (np.isfinite(sigma).all() and (sigma.ndim == 2 or sigma.all())):
        raise located(ValueError, "sigma must be finite, and an uncertainty must not be zero.")
    return xdata, ydata, sigma
