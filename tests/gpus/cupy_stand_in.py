"""The part of CuPy 14 that fgrad uses, on the host, with two GPUs. It is as strict as CuPy:

- arrays do not mix with NumPy's, nor with those of another GPU, and results are never scalars;
- only the functions that CuPy has are there, and factorizations fail silently unless asked;
- new memory holds rubbish, and a stream that is being captured records launches but runs none.
"""

import ctypes
import threading
from collections import Counter
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg

from gpus.emulator import Kernels

COUNTS = Counter()  # Of launches, captures, replays, copies, and calls by name.
OVERRUNS = []
_GUARD, _RUBBISH, _DEVICES = 512, 0xFB, 2
_UFUNCS = (
    "absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or "
    "bitwise_xor cbrt ceil conjugate copysign cos cosh divide equal erf erfc exp exp2 expm1 floor "
    "fmod gammaln greater greater_equal hypot invert less less_equal log log10 log1p log2 matmul "
    "maximum minimum multiply negative not_equal power rint signbit sin sinh sqrt subtract tan "
    "tanh trunc"
)
_FUNCTIONS = (
    "argsort concatenate moveaxis sort take_along_axis where fft ifft rfft irfft "
    "cholesky eigh eigvalsh qr slogdet solve svd"
)


class _State(threading.local):
    device, linalg, capturing = 0, "ignore", None


_STATE = _State()


class _Memory:
    def __init__(self, size):
        self.bytes = np.full(size + 3 * _GUARD, _RUBBISH, np.uint8)
        self.start = _GUARD + -self.bytes.ctypes.data % _GUARD
        self.ptr, self.size, self.device = self.bytes.ctypes.data + self.start, size, _STATE.device
        COUNTS["bytes"] += size

    def __del__(self, counts=COUNTS, overruns=OVERRUNS, rubbish=_RUBBISH):
        counts["bytes"] -= self.size
        guards = self.bytes[: self.start], self.bytes[self.start + self.size :]
        if any(bytes(guard).strip(bytes([rubbish])) for guard in guards):
            overruns.append(self.size)
        self.bytes[:] = rubbish  # So that a use after this shows.


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset

    def __add__(self, offset):
        assert type(offset) is int
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


def _host(x):
    """An operand as NumPy is to see it."""
    if isinstance(x, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(x, ndarray):
        if x._memory.device != _STATE.device:
            raise ValueError("The device where the array resides is different from the current.")
        return x._values
    return type(x)(map(_host, x)) if type(x) in (list, tuple) else x


def _computed(name, function, *args, **kwargs):
    assert _STATE.capturing is None, "a library call cannot be captured"
    COUNTS[name] += 1
    try:
        with np.errstate(all="ignore"):
            result = function(*_host(args), **{key: _host(x) for key, x in kwargs.items()})
    except np.linalg.LinAlgError:
        if _STATE.linalg == "raise":
            raise np.linalg.LinAlgError("Error reported by cuSOLVER. devInfo = [1].") from None
        return empty(args[-1].shape, args[-1].dtype)
    return tuple(map(_copied, result)) if isinstance(result, tuple) else _copied(result)


def _copied(values):
    made = empty(np.shape(values), np.asarray(values).dtype)
    made._values[...] = values
    return made


class ndarray:
    __array_priority__ = 100

    def __init__(self, shape, dtype=float, memptr=None):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memptr = memptr or MemoryPointer(_Memory(size), 0)
        self._memory = memptr.mem
        assert 0 <= memptr.ptr - memptr.mem.ptr <= memptr.mem.size - size, "outside its memory"
        assert memptr.ptr % np.dtype(dtype).itemsize == 0, "misaligned address"
        self._values = np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(memptr.ptr))

    def _view(self, values):
        if values.size and not np.may_share_memory(values, _host(self)):
            return _copied(values)
        view = object.__new__(ndarray)
        view._memory, view._values = self._memory, values
        return view

    shape, dtype, ndim, size, strides = (
        property(lambda self, name=name: getattr(self._values, name))
        for name in ("shape", "dtype", "ndim", "size", "strides")
    )
    real = property(lambda self: self._view(self._values.real))
    imag = property(lambda self: self._view(self._values.imag))

    @property
    def data(self):
        return MemoryPointer(self._memory, self._values.ctypes.data - self._memory.ptr)

    def get(self):
        assert _STATE.capturing is None
        COUNTS["download"] += 1
        return self._values.copy()

    def set(self, arr):
        assert _STATE.capturing is None
        assert (type(arr), arr.dtype, arr.shape) == (np.ndarray, self.dtype, self.shape)
        self._values[...] = arr

    def reshape(self, shape):
        return self._view(self._values.reshape(shape))

    def transpose(self, axes):
        return self._view(self._values.transpose(axes))

    def diagonal(self, offset=0, axis1=0, axis2=1):
        return self._view(self._values.diagonal(offset, axis1, axis2))

    def copy(self):
        return _computed("copy", np.copy, self)

    def astype(self, dtype, copy=True):
        if not copy and dtype == self.dtype:
            return self
        return _computed("astype", np.ndarray.astype, self, dtype)

    def any(self):
        return _computed("any", np.any, self)

    def all(self):
        return _computed("all", np.all, self)

    def __getitem__(self, key):
        key = key if type(key) is tuple else (key,)
        assert all(type(entry) in (slice, type(...)) for entry in key), "CuPy wraps an index"
        return self._view(self._values[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        _host(self[key])[...] = _host(value)

    def __bool__(self):
        return bool(self.get())

    def __add__(self, other):
        return np.add(self, other)

    def __eq__(self, other):
        return np.equal(self, other)

    def __lt__(self, other):
        return np.less(self, other)

    def __mul__(self, other):
        return np.multiply(self, other)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        name = ufunc.__name__
        if name not in _UFUNCS.split():
            return NotImplemented
        if method != "__call__" and name not in ("add", "multiply"):
            raise NotImplementedError(f"`cupy_{name}.{method}` is not supported yet")
        assert kwargs.keys() <= {"axis", "dtype"}
        return _computed(name, getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, func, types, args, kwargs):
        if func.__name__ not in _FUNCTIONS.split():
            return NotImplemented
        if func is np.where and not all(isinstance(x, ndarray) for x in args):
            raise TypeError("where needs CuPy arrays")
        if func is np.fft.irfft:
            x, length, axis, _ = args
            ends = [n for n in range(x.shape[axis]) if 2 * n in (0, length)]
            assert not _host(x).take(ends, axis).imag.any(), "cuFFT's result is undefined"
        return _computed(func.__name__, func, *args, **kwargs)


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def array(obj):
    assert _STATE.capturing is None and type(obj) is np.ndarray
    COUNTS["upload"] += 1
    return _copied(obj)


def ascontiguousarray(a):
    return a if _host(a).flags.c_contiguous else a.copy()


def broadcast_to(array, shape):
    return array._view(np.broadcast_to(_host(array), shape))


def solve_triangular(a, b, trans=0, lower=False):
    solve = np.vectorize(
        lambda a, b: scipy.linalg.solve_triangular(a, b, trans, lower, check_finite=False),
        signature="(n,n),(n,k)->(n,k)",
    )
    return _computed("solve_triangular", solve, a, b)


@contextmanager
def errstate(*, linalg=None):
    before, _STATE.linalg = _STATE.linalg, linalg
    try:
        yield
    finally:
        _STATE.linalg = before


class Device:
    def __init__(self, device):
        assert 0 <= device < _DEVICES
        self.id, self.outer = device, threading.local()

    def __enter__(self):
        vars(self.outer).setdefault("stack", []).append(_STATE.device)
        self.use()

    def __exit__(self, *_):
        _STATE.device = self.outer.stack.pop()

    def use(self):
        _STATE.device = self.id


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.is_null, self.recorded = null, None

    def __enter__(self):
        assert self.is_null

    def __exit__(self, *_):
        pass

    def synchronize(self):
        assert self.is_null and _STATE.capturing is None
        COUNTS["synchronize"] += 1

    def begin_capture(self, mode=None):
        if self.is_null:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self.recorded, _STATE.capturing = [], self

    def end_capture(self):
        recorded, self.recorded, _STATE.capturing = self.recorded, None, None
        COUNTS["capture"] += 1

        def launch(stream=None):
            assert _STATE.capturing is None
            COUNTS["replay"] += 1
            for each in recorded:
                each()

        return SimpleNamespace(launch=launch)


Stream.null = Stream(null=True)


class Module:
    def load(self, cubin):
        assert type(cubin) is bytes
        self.kernels, self.device = Kernels(cubin.decode()), _STATE.device
        COUNTS["module"] += 1

    def get_function(self, name):
        assert name in self.kernels.bodies

        def function(grid, block, args, shared_mem=0, stream=None):
            assert type(grid) is type(block) is tuple and stream is _STATE.capturing
            (arena,) = args
            assert type(arena) is MemoryPointer and arena.mem.device == self.device
            address = arena.ptr  # A graph keeps the address alone, and not its memory.

            def run():
                assert _STATE.device == self.device
                self.kernels.launch(name, *grid, *block, address)

            if stream is not None:
                return stream.recorded.append(run)
            COUNTS["launch"] += 1
            return run()

        return function


def _module(name, *members, **named):
    module = ModuleType(name)
    vars(module).update({member.__name__: member for member in members}, **named)
    return module


_PROPERTIES = {"major": 9, "minor": 0, "totalGlobalMem": 1 << 30, "multiProcessorCount": 1}
_RUNTIME = SimpleNamespace(
    getDevice=lambda: _STATE.device,
    getDeviceCount=lambda: _DEVICES,
    getDeviceProperties=lambda device: {"name": b"Emulated GPU", **_PROPERTIES},
    runtimeGetVersion=lambda: 13000,
)
_POOL = SimpleNamespace(
    used_bytes=lambda: COUNTS["bytes"],
    total_bytes=lambda: COUNTS["bytes"],
    free_all_blocks=lambda: COUNTS.update(["free_all_blocks"]),
)
_CUDA = _module("cupy.cuda", Device, Module, Stream, runtime=_RUNTIME, is_available=lambda: True)
_ARRAYS = ndarray, empty, array, ascontiguousarray, broadcast_to
MODULES = {
    module.__name__: module
    for module in (
        _module("cupy", *_ARRAYS, cuda=_CUDA, get_default_memory_pool=lambda: _POOL),
        _module("cupyx", errstate),
        _module("cupyx.scipy.linalg", solve_triangular),
    )
}
