"""`numpy.fft`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.operation import operation
from fgrad.core.types import Shape
from fgrad.numpy.arguments import axis_number, inexact, integers, reject, static_axis
from fgrad.primitives import fourier
from fgrad.primitives.elementwise import conjugate, convert
from fgrad.primitives.shapes import concatenate, pad, slice_axis
from fgrad.transforms.transfers import to_device

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Function = Callable[..., Any]


def _resized(x: Array, axis: int, length: int) -> Array:
    """Cropped, or padded with zeros, at the end of an axis."""
    x = slice_axis(x, axis, 0, min(length, x.shape[axis]))
    return pad(x, [(0, length - n if other == axis else 0) for other, n in enumerate(x.shape)])


@operation(1)
def _transform(a: Array, kind: str, length: int | None, axis: int, norm: str | None) -> Any:
    norm = "backward" if norm is None else norm
    if norm not in fourier.OPPOSITE_NORM:
        raise located(ValueError, f'norm must be "backward", "ortho" or "forward", not {norm!r}.')
    if kind == "hfft":
        return _transform(conjugate(a), "irfft", length, axis, fourier.OPPOSITE_NORM[norm])
    if kind == "ihfft":
        return conjugate(_transform(a, "rfft", length, axis, fourier.OPPOSITE_NORM[norm]))
    axis, a = axis_number(axis, a.ndim), inexact(a)
    if length is None:
        length = 2 * (a.shape[axis] - 1) if kind == "irfft" else a.shape[axis]
    if length < 1:
        raise located(ValueError, f"{kind} needs at least one data point, not {length}.")
    if kind == "rfft" and a.dtype.kind == "c":
        raise located(TypeError, "a transform of real data got complex data.", "Use fft instead.")
    x = _resized(a, axis, length // 2 + 1 if kind == "irfft" else length)
    x = convert(x, np.promote_types(a.dtype, np.float32 if kind == "rfft" else np.complex64))
    result = fourier.fft(x, kind=kind, axis=axis, length=length, norm=norm)
    return convert(result, a.dtype) if kind == "irfft" and a.dtype == np.float16 else result


@operation(1)
def _transform_axes(a: Array, kind: str, lengths: Any, axes: Shape | None, norm: str | None) -> Any:
    if axes is None:
        axes = tuple(range(-(a.ndim if lengths is None else len(lengths)), 0))
    lengths = (None,) * len(axes) if lengths is None else lengths
    if len(lengths) != len(axes):
        raise located(ValueError, f"the shape {lengths} and the axes {axes} differ in length.")
    if not axes and kind in ("rfft", "irfft"):
        raise located(IndexError, f"{kind}n needs at least one axis.")
    lengths = [
        a.shape[axis_number(axis, a.ndim)] if n == -1 else n for n, axis in zip(lengths, axes)
    ]
    kinds = [kind.replace("r", "")] * (len(axes) - 1) + [kind]
    # The real transform, on the last axis, is the step that touches the real data.
    for step in list(zip(kinds, lengths, axes))[:: 1 if kind == "irfft" else -1]:
        a = _transform(a, *step, norm)
    return a


def _optional_length(n: Any) -> int | None:
    return None if n is None else operator.index(n)


def _named(function: Function, name: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Like `np.fft.{name}`."
    return function


def _on_one_axis(kind: str) -> Function:
    def transform(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: None = None) -> Any:
        reject(kind, out=out)
        return _transform(a, kind, _optional_length(n), operator.index(axis), norm)

    return _named(transform, kind)


def _on_many_axes(name: str, default_axes: Shape | None) -> Function:
    def transform(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: None = None
    ) -> Any:
        reject(name, out=out)
        lengths = None if s is None else tuple(map(_optional_length, s))
        return _transform_axes(
            a, name[:-1], lengths, None if axes is None else integers(axes), norm
        )

    return _named(transform, name)


_KINDS = "fft", "ifft", "rfft", "irfft"
fft, ifft, rfft, irfft, hfft, ihfft = map(_on_one_axis, (*_KINDS, "hfft", "ihfft"))
fft2, ifft2, rfft2, irfft2 = (_on_many_axes(f"{kind}2", (-2, -1)) for kind in _KINDS)
fftn, ifftn, rfftn, irfftn = (_on_many_axes(f"{kind}n", None) for kind in _KINDS)


@operation(1)
def _frequencies(d: Array, n: int, half: bool) -> Any:
    if n < 1:
        raise located(ValueError if n else ZeroDivisionError, f"n must be positive, not {n}.")
    counts = np.arange(n // 2 + 1) if half else (np.arange(n) + n // 2) % n - n // 2
    return counts * (1.0 / (n * d))


def _sample_count(n: Any) -> int:
    if not isinstance(n, (int, np.integer)):
        raise located(ValueError, f"n must be an integer, not {n!r}.")
    return int(n)


def fftfreq(n: int, d: Any = 1.0, device: Any = None) -> Any:
    return to_device(_frequencies(d, _sample_count(n), False), device)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None) -> Any:
    return to_device(_frequencies(d, _sample_count(n), True), device)


@operation(1)
def _shift(x: Array, axes: Any, inverse: bool) -> Array:
    for given in range(x.ndim) if axes is None else integers(axes):
        axis = axis_number(given, x.ndim)
        size = x.shape[axis]
        cut = size // 2 if inverse else size - size // 2
        x = concatenate([slice_axis(x, axis, cut, size - cut), slice_axis(x, axis, 0, cut)], axis)
    return x


def fftshift(x: Any, axes: Any = None) -> Any:
    return _shift(x, static_axis(axes), False)


def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shift(x, static_axis(axes), True)
