"""`Tensor`: a facade variable with PyTorch's face. `_methods` attaches the rest of that face."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from fgrad.compat.torch._devices import Size, device, layout, placement
from fgrad.compat.torch._dtypes import BY_NUMPY, DEFAULTS, can_cast, promote, scalar_dtype
from fgrad.compat.torch._layout import keeps_order
from fgrad.compat.torch._printing import tensor_text
from fgrad.compat.torch._refusals import unsupported
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.conversion import borrow
from fgrad.core.devices import device_of, is_traced
from fgrad.core.errors import TracedValueError, located
from fgrad.core.types import DType
from fgrad.facade import views
from fgrad.facade.base import BaseVariable
from fgrad.numpy import asarray, zeros
from fgrad.numpy.picking import is_basic

_GRAD_FN_NAMES = {"index": "SliceBackward0", "put": "CopySlices", "accumulate": "AccumulateGrad"}


class _GradFn:
    def __init__(self, node: Any) -> None:
        self._node = node

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[Any, ...]:
        return tuple((_grad_fn(node), number) for node, number in self._node.next_functions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _GradFn) and other._node == self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {hash(self):#x}>"


@functools.cache
def _grad_fn_class(name: str) -> type:
    words = name.title().replace("_", "")
    spelled = name if name[0].isupper() else _GRAD_FN_NAMES.get(name, f"{words}Backward0")
    return type(spelled, (_GradFn,), {})


def _grad_fn(node: Any) -> Any:
    return None if node is None else _grad_fn_class(node.name())(node)


_device_named = functools.cache(device)


class Tensor(BaseVariable):
    """`Tensor(values)` and `Tensor(*sizes)` have the default dtype."""

    rank = 1
    __array_priority__ = 1000  # NumPy's operators then leave the work to the tensor's.
    layout, is_sparse = layout.strided, False
    device = property(lambda self: _device_named(device_of(self)))
    is_cpu = property(lambda self: device_of(self) == "cpu")
    is_cuda = property(lambda self: device_of(self) != "cpu")

    def __init__(self, *data: Any, device: Any = None) -> None:
        is_kept = len(data) == 1 and isinstance(data[0], (BaseVariable, Array))
        values = data[0] if is_kept else legacy_array(data, DEFAULTS.floating)
        super().__init__(values if device is None else values.to_device(placement(device)))

    @property
    def shape(self) -> Size:
        return Size(self.array_type.shape)

    @property
    def dtype(self) -> Any:
        return BY_NUMPY[self.array_type.dtype]

    @property
    def grad_fn(self) -> Any:
        return _grad_fn(super().grad_fn)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int or is_basic(key):
            return views.view(self, None, key)
        return BaseVariable.__getitem__(*_integers_first(self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        BaseVariable.__setitem__(*_integers_first(self, key), value)

    def size(self, dim: int | None = None) -> Any:
        shape = self.array_type.shape
        if dim is not None and not -len(shape) <= dim < len(shape):
            raise located(IndexError, f"dimension {dim} is out of range for shape {shape}.")
        return Size(shape) if dim is None else shape[dim]

    def get_device(self) -> int:
        return self.device.index if self.is_cuda else -1

    def dim(self) -> int:
        return self.array_type.ndim

    def numel(self) -> int:
        return self.array_type.size

    def element_size(self) -> int:
        return self.array_type.dtype.itemsize

    def is_floating_point(self) -> bool:
        return self.array_type.dtype.kind == "f"

    def is_complex(self) -> bool:
        return self.array_type.dtype.kind == "c"

    def is_contiguous(self, memory_format: Any = None) -> bool:
        return keeps_order(self._steps) or self.numel() < 2

    def contiguous(self, memory_format: Any = None) -> Any:
        return self if self.is_contiguous() else self.clone()

    def clone(self, memory_format: Any = None) -> Any:
        return super().clone()

    ndimension, nelement = dim, numel

    def backward(
        self,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
        *,
        grad_variables: Any = None,
    ) -> None:
        gradient = gradient if grad_variables is None else grad_variables
        super().backward(gradient, retain_graph, create_graph, inputs)

    def __repr__(self) -> str:
        try:
            values = known_values(self, "repr")
        except TracedValueError:
            return f"tensor(<traced>, size={tuple(self.shape)}, dtype={self.dtype})"
        state = ["requires_grad=True"] * self.requires_grad
        state = state if self.grad_fn is None else [f"grad_fn=<{self.grad_fn.name()}>"]
        return tensor_text(values, *state, device=device_of(self))

    __str__ = __repr__

    def __format__(self, specification: str) -> str:
        if self.ndim or self.is_parameter:
            return object.__format__(self, specification)
        return format(known_values(self, "formatting").item(), specification)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Parameter(Tensor):
    is_parameter = True

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        BaseVariable.__init__(self, Tensor() if data is None else data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    __str__ = __repr__


def _axes_taken(entry: Any) -> int:
    entry = np.asarray(entry) if isinstance(entry, list) else entry
    is_mask = hasattr(entry, "dtype") and np.dtype(entry.dtype).kind == "b"
    return entry.ndim if is_mask else int(entry is not None and type(entry) is not bool)


def _is_integer(entry: Any) -> bool:
    return type(entry) is int or (getattr(entry, "ndim", 1) == 0 and _axes_taken(entry) == 1)


def _integers_first(x: Tensor, key: Any) -> tuple[Any, Any]:
    """PyTorch applies integers before index arrays. NumPy counts them as such arrays, which can
    order the result's axes differently."""
    if type(key) is not tuple or is_basic(key) or not any(map(_is_integer, key)):
        return x, key
    if any(isinstance(e, Tensor) and _is_integer(e) and is_traced(e.array) for e in key):
        # An integer with no value yet cannot make a view.
        is_array = lambda e: not _is_integer(e) and not is_basic(e)
        unsupported("an index", traced_integer_with_arrays=any(map(is_array, key)))
        return x, key
    first: list[Any] = []
    for entry in key:
        is_kept = entry is ... or _is_integer(entry)
        first += [entry] if is_kept else [slice(None)] * _axes_taken(entry)
    rest = tuple(entry for entry in key if not _is_integer(entry))
    return BaseVariable.__getitem__(x, tuple(first)), rest


def known_values(x: BaseVariable, use: str) -> np.ndarray[Any, Any]:
    return np.asarray(x.known_value(use))


def _as_tensor(x: Any) -> Any:
    return (
        Tensor.wrap(x) if isinstance(x, (Array, BaseVariable)) and not isinstance(x, Tensor) else x
    )


def as_tensors(value: Any) -> Any:
    """A tree with its arrays and fgrad variables as tensors, and its other leaves untouched."""
    return tree.map_leaves(_as_tensor, value)


def write(target: Tensor, result: Any) -> Any:
    """Store what an in-place function computed."""
    found, wanted = result.array_type, target.array_type
    if found is not wanted and not can_cast(found.dtype, wanted.dtype):
        problem = f"result type {result.dtype} can't be cast to the output type {target.dtype}."
        raise located(RuntimeError, problem, "Use the function that is not in place.")
    if found.shape != wanted.shape:
        problem = (
            f"output with shape {wanted.shape} doesn't match the broadcast shape {found.shape}."
        )
        raise located(RuntimeError, problem)
    return target.assign(result)


def _leaves(nested: Any) -> list[Any]:
    """One element of each kind that nested lists hold, and all of their arrays."""
    if not isinstance(nested, (list, tuple, range)):
        return [nested]
    kinds = set(map(type, nested))
    if kinds <= {bool, int, float, complex}:
        return [kind() for kind in kinds]
    return [leaf for part in nested for leaf in _leaves(part)]


def _as_element(x: Any) -> Any:
    """In a list, a tensor of one element counts as a number."""
    if not isinstance(x, BaseVariable):
        return x
    return x.array.reshape(()) if x.array_type.size == 1 else x.array


def data_array(data: Any, dtype: DType | None) -> Array:
    """A private copy of a user's data, outside any graph."""
    if isinstance(data, (BaseVariable, Array)):
        return asarray(data.array if isinstance(data, BaseVariable) else data, dtype)
    leaves = _leaves(data)
    if any(isinstance(leaf, BaseVariable) for leaf in leaves):
        data = tree.map_leaves(_as_element, data)
    if dtype is None:
        types = {x.array_type if isinstance(x, BaseVariable) else borrow(x).type for x in leaves}
        dtypes = [scalar_dtype(each.dtype.kind) if each.weak else each.dtype for each in types]
        dtype = functools.reduce(promote, dtypes) if dtypes else DEFAULTS.floating
    return asarray(data, dtype)


def legacy_array(arguments: tuple[Any, ...], dtype: DType) -> Any:
    """What `FloatTensor(2, 3)` or `FloatTensor([2, 3])` holds."""
    if len(arguments) != 1 or isinstance(arguments[0], (int, np.integer)):
        return zeros(arguments or 0, dtype)
    (data,) = arguments
    return zeros(data, dtype) if isinstance(data, Size) else data_array(data, dtype)
