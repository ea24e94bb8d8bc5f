"""Making tensors, and converting them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.torch import _devices
from fgrad.compat.torch._dtypes import BY_NAME, DEFAULTS, LEGACY_NAMES, dtype, numpy_dtype
from fgrad.compat.torch._elementwise import converted
from fgrad.compat.torch._refusals import unsupported
from fgrad.compat.torch._tensor import Tensor, data_array, legacy_array
from fgrad.compat.torch._translation import METHODS, Function, export, finished, sizes
from fgrad.core.array import Array
from fgrad.core.devices import device_of
from fgrad.core.errors import located
from fgrad.core.types import INT64, DType
from fgrad.facade.base import BaseVariable
from fgrad.transforms.transfers import to_device


def as_factory(make: Callable[..., Array]) -> Function:
    """Give a function that makes an array the options that all of PyTorch's factories have."""

    @functools.wraps(make)
    def function(
        *args: Any,
        dtype: Any = None,
        device: Any = None,
        layout: Any = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
        out: Any = None,
        **options: Any,
    ) -> Any:
        device = _devices.placement(device)
        unsupported(function.__name__, layout=layout not in (None, _devices.layout.strided))
        dtype = numpy_dtype(dtype if out is None else out.dtype)
        made = Tensor.wrap(to_device(make(*args, dtype=dtype, **options), device))
        if out is not None:
            return finished(made, out)
        return made.requires_grad_() if requires_grad else made

    return function


def factory(make: Callable[..., Array]) -> Function:
    return export(as_factory(make), method=False)


def _given_or_gpu(device: Any, x: Any) -> Any:
    return x.device if device is None and x.is_cuda else device


def like(make: Function, name: str, spread: bool = True) -> None:
    """Export `name_like(x, ...)`, for a factory that takes its size first."""

    def function(input: Any, *args: Any, memory_format: Any = None, **options: Any) -> Any:
        options["dtype"] = options.get("dtype") or input.dtype
        options["device"] = _given_or_gpu(options.get("device"), input)
        return (
            make(*args, size=input.shape, **options)
            if spread
            else make(input.shape, *args, **options)
        )

    export(function, f"{name}_like", method=False)


def _as_method(make: Function, name: str) -> None:
    METHODS[f"new_{name}"] = lambda self, *args, dtype=None, device=None, **options: make(
        *args, dtype=dtype or self.dtype, device=_given_or_gpu(device, self), **options
    )


def shape_of(given: tuple[Any, ...], size: Any) -> tuple[int, ...]:
    return sizes(given if size is None else (size,))


@factory
def tensor(data: Any, *, dtype: DType | None) -> Any:
    return data_array(data, dtype)


@factory
def zeros(*shape: Any, size: Any = None, dtype: DType | None) -> Any:
    return fnp.zeros(shape_of(shape, size), dtype or DEFAULTS.floating)


@factory
def ones(*shape: Any, size: Any = None, dtype: DType | None) -> Any:
    return fnp.ones(shape_of(shape, size), dtype or DEFAULTS.floating)


@factory
def full(size: Any, fill_value: Any, *, dtype: DType | None) -> Any:
    return fnp.full(size, data_array(fill_value, dtype))


export(zeros, "empty", method=False)
for _name, _make in {"zeros": zeros, "empty": zeros, "ones": ones, "full": full}.items():
    like(_make, _name, spread=_make is not full)
    _as_method(_make, _name)
_as_method(tensor, "tensor")


def _number(x: Any) -> Any:
    return x.item() if isinstance(x, (BaseVariable, np.generic)) else x


@factory
def _arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: DType | None) -> Any:
    bounds = [_number(x) for x in ((0, start, step) if end is None else (start, end, step))]
    is_whole = all(isinstance(x, int) for x in bounds)
    return fnp.astype(fnp.arange(*bounds), dtype or (INT64 if is_whole else DEFAULTS.floating))


@factory
def _linspace(start: Any, end: Any, steps: int, *, dtype: DType | None) -> Any:
    return fnp.astype(fnp.linspace(_number(start), _number(end), steps), dtype or DEFAULTS.floating)


@factory
def _logspace(start: Any, end: Any, steps: int, base: float = 10, *, dtype: DType | None) -> Any:
    values = fnp.logspace(_number(start), _number(end), steps, base=base)
    return fnp.astype(values, dtype or DEFAULTS.floating)


@factory
def _eye(n: int, m: int | None = None, *, dtype: DType | None) -> Any:
    return fnp.eye(n, m, dtype=dtype or DEFAULTS.floating)


@factory
def _tril_indices(row: int, col: int, offset: int = 0, *, dtype: DType | None) -> Any:
    return fnp.asarray(np.tril_indices(row, offset, col), dtype or INT64)


@factory
def _triu_indices(row: int, col: int, offset: int = 0, *, dtype: DType | None) -> Any:
    return fnp.asarray(np.triu_indices(row, offset, col), dtype or INT64)


def from_numpy(ndarray: Any) -> Any:
    if not isinstance(ndarray, np.ndarray):
        raise located(TypeError, f"expected np.ndarray, got {type(ndarray).__name__}.")
    return Tensor.from_numpy(ndarray)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Any:
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
    elif not isinstance(data, BaseVariable):
        return tensor(data, dtype=dtype, device=device)
    return to(data if isinstance(data, Tensor) else Tensor.wrap(data), device=device, dtype=dtype)


export(from_numpy, method=False)
export(as_tensor, "as_tensor", "asarray", method=False)


def dtype_and_device(*targets: Any) -> tuple[Any, str | None]:
    """What the arguments of `to` ask for. Either may be None."""
    found, place = None, None
    for target in targets:
        if isinstance(target, Tensor):
            found, place = target.array_type.dtype, device_of(target)
        elif isinstance(target, dtype) or target in (bool, int, float, complex):
            found = numpy_dtype(target)
        else:
            place = _devices.placement(target) or place
    return found, place


def to(
    self: Any,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = None,
) -> Any:
    wanted, place = dtype_and_device(*targets, device, dtype)
    moved = self.to_device(place)
    if wanted is None or wanted == self.array_type.dtype:
        return self.clone() if copy and moved is self else moved
    return converted(moved, wanted)


class _LegacyType(type):
    """`FloatTensor` and its like make plain tensors, and are the class of those of their dtype."""

    dtype: Any

    def __call__(cls, *data: Any, device: Any = None) -> Any:
        return Tensor(legacy_array(data, numpy_dtype(cls.dtype)), device=device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


LEGACY_TYPES = {
    f"{word}Tensor": _LegacyType(
        f"{word}Tensor", (), {"dtype": BY_NAME[name], "__module__": "torch"}
    )
    for word, name in LEGACY_NAMES.items()
}


def type_method(self: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        names = (name for name, kind in LEGACY_TYPES.items() if isinstance(self, kind))
        return f"torch.{'cuda.' * self.is_cuda}{next(names, 'Tensor')}"
    if isinstance(dtype, str):
        if dtype.startswith("torch.cuda."):
            self, dtype = self.cuda(), dtype.replace("cuda.", "")
        dtype = LEGACY_TYPES.get(dtype.removeprefix("torch."), dtype)
    return to(self, dtype=dtype.dtype if isinstance(dtype, _LegacyType) else dtype)
