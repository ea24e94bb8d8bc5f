"""`BaseVariable`: everything that `Variable` and the dialects' tensors have in common."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from fgrad.core.array import Array, Tracer
from fgrad.core.capture import Scope, here
from fgrad.core.conversion import as_array, type_of
from fgrad.core.devices import CPU, GPUS, device_of, is_traced
from fgrad.core.errors import located
from fgrad.core.memory import Memory
from fgrad.core.types import ArrayType, array_type
from fgrad.facade import autograd, views
from fgrad.facade.gradients import Differentiable
from fgrad.facade.holder import Holder, contents, cut
from fgrad.facade.operations import lifted, run
from fgrad.numpy import indexing
from fgrad.numpy.arguments import operand
from fgrad.numpy.picking import is_basic, rows
from fgrad.primitives.shapes import reshape
from fgrad.transforms.cotangents import wrapped
from fgrad.transforms.transfers import device_name, gpu_name, to_device


class BaseVariable(Differentiable):
    """An array that can change in place, and that records what is computed from it.

    `data` is copied, unless it is another variable, whose memory is then shared.
    """

    __hash__ = object.__hash__

    def __init__(self, data: Any, requires_grad: bool = False, *, device: Any = None) -> None:
        if device is not None:
            data = (data if isinstance(data, BaseVariable) else operand(data)).to_device(device)
        if isinstance(data, Holder):
            self._start(None, data._type, None)
            views.alias(data, self)
        else:
            self._start(*contents(operand(data))[:2], None)
        if requires_grad:
            self.requires_grad = True

    @classmethod
    def from_numpy(cls, array: np.ndarray[Any, Any]) -> Self:
        """A variable that shares the array's memory, so that each sees the other's writes."""
        if not isinstance(array, np.ndarray):
            raise located(TypeError, f"expected a NumPy array, got {type(array).__name__}.")
        if not array.dtype.isnative:
            problem = "an array in another byte order cannot share its memory."
            raise located(ValueError, problem, 'Pass array.astype(array.dtype.newbyteorder("=")).')
        made = cls._make(None, type_of(array))
        made._memory = Memory(np.asarray(array), array_type(array.shape, array.dtype), shared=True)
        return made

    @property
    def array_type(self) -> ArrayType:
        # A stand-in has the same type, but asking for it is what makes compiled code check that.
        return here(self)._type

    @property
    def shape(self) -> Any:
        return here(self)._type.shape

    @property
    def dtype(self) -> Any:
        return here(self)._type.dtype

    @property
    def ndim(self) -> int:
        return here(self)._type.ndim

    @property
    def array(self) -> Array:
        """The value now, as an immutable array with no derivative."""
        x = self._current()
        return wrapped(cut(x._frozen()), x._type)

    # Aliases and writes.

    def detach(self) -> Any:
        """A variable that shares this one's memory, but not its graph."""
        return views.alias(self, self.result_class._make(None, self._type))

    def detach_(self) -> Self:
        """Cut this variable from its graph. What was computed from it stays connected."""
        x = self._current()
        x._rewire()
        x._value, x._node, x._cut = cut(x._value), None, True
        return self

    @property
    def data(self) -> Any:
        """Like `detach()`, but a write through it never makes a backward pass raise."""
        return views.alias(self, self.result_class._make(None, self._type), silent=True)

    @data.setter
    def data(self, value: Any) -> None:
        x = here(self)
        source = here(value) if isinstance(value, Holder) else self.result_class(value)
        if x._node is not None and not source._type.inexact:
            problem = "data set to a variable that requires grad must be floating point or complex."
            raise located(RuntimeError, problem)
        if source._type is not x._type and x._node is not None and x._node is x._leaf:
            x._rewire()
            x._leaf = x._node = None  # An earlier graph would bring it gradients of the old type.
            views.alias(source, x, silent=True).requires_grad = True
        elif source._memory is not x._memory or source._steps is not x._steps or not x._memory:
            x._rewire()
            before = x._value
            views.alias(source, x, silent=True)
            x._value = before if is_traced(before) and before.type is x._type else None
        x._silent = False

    def clone(self) -> Any:
        """A copy in memory of its own, through which gradients flow."""
        return run(clone, (self,))

    def to_device(self, device: Any) -> Any:
        """A copy on a device, through which gradients flow; or itself, if it is there."""
        if device is None or device_of(self) == device_name(device):
            return self
        return lifted(to_device, self, str(device))

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Any:
        return self.to_device(gpu_name(device))

    def cpu(self) -> Any:
        return self.to_device(CPU)

    def view_by(self, function: Callable[..., Array], *static: Any) -> Any:
        """`function(self, *static)` as a view. The function may only rearrange elements."""
        return views.view(self, function, static)

    def assign(self, value: Any) -> Self:
        """Overwrite the contents, and those of every alias. `value` is broadcast and converted."""
        views.assign(self, value)
        return self

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Holder) and key._type.shape and key._type.dtype.kind == "i":
            return run(rows, (self, key))
        if type(key) is int or is_basic(key) or is_basic(key := _simplified(key)):
            return views.view(self, None, key)
        return self.result_class.wrap(indexing.get_item(self._borrowed(), key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if is_basic(key) or is_basic(key := _simplified(key)):
            views.assign(views.view(self, None, key), value)
        else:
            shape = self.array_type.with_shape(type_of(operand(value)).shape)
            converted = run(views.copy, (value,), (shape,))
            views.assign(self, lifted(lambda x, y: indexing.At(x, key).set(y), self, converted))

    def _borrowed(self) -> Any:
        """Like `_snapshot`, but a large buffer that NumPy shares is not copied to read a batch."""
        x = self._current()
        if not x._is_live():
            return x._snapshot()
        twin = views.alias(x, self.plain_class._make(None, x._type), silent=True)
        twin._node = x._node
        return twin

    def backward(
        self,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add this variable's gradient to the `grad` of each leaf that it was computed from.

        Args:
            gradient: The gradient of the final result in this variable. A scalar needs none.
            retain_graph: Keep the saved values for another pass. By default, as `create_graph`.
            create_graph: Record this pass, so that the gradients can be differentiated.
            inputs: The only variables whose `grad` is to change.
        """
        is_list = isinstance(gradient, (list, tuple)) and len(gradient) == 1
        gradients = gradient if is_list and isinstance(gradient[0], Holder) else [gradient]
        autograd.backward([self], gradients, retain_graph, create_graph, inputs)

    # Leaving for Python and NumPy.

    def known_value(self, use: str, *advice: str) -> Any:
        return self._payload().known_value(use, *advice)

    def exported_value(self, use: str, *advice: str) -> Any:
        """The NumPy value, for a use that would silently lose a gradient if there were one."""
        if self.requires_grad:
            problem = f"{use} would drop the gradient of a variable that requires grad."
            raise located(RuntimeError, problem, "To do that on purpose, call detach() first.")
        return self._payload().exported_value(use, *advice)

    def numpy(self) -> np.ndarray[Any, Any]:
        """A NumPy array that shares this variable's memory."""
        x = self._current()
        if x._node is not None or isinstance(x._value, Tracer):
            x.exported_value("numpy()")
        if GPUS and device_of(x) != CPU:
            problem = f"a variable on {device_of(x)} cannot share its memory with NumPy."
            raise located(TypeError, problem, "Call cpu() first.")
        return views.share(x)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return Array.__array__(self, dtype, copy)  # type: ignore[arg-type]

    def _scalar(self) -> Array:
        payload = self._payload()
        if payload.size != 1:
            problem = f"a variable with {payload.size} elements cannot be converted to a scalar."
            raise located(RuntimeError, problem, "Reduce it first, with any(), all() or sum().")
        return reshape(payload, ())

    def item(self) -> Any:
        return self._scalar().item()

    def tolist(self) -> Any:
        return self._payload().tolist()

    def __bool__(self) -> bool:
        return bool(self._scalar())

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __index__(self) -> int:
        return operator.index(self._scalar() if self._type.size == 1 else self._payload())

    def __format__(self, specification: str) -> str:
        return format(self._payload(), specification) if specification else str(self)

    def __len__(self) -> int:
        if not self.array_type.shape:
            raise located(TypeError, "len() of a 0-d variable.")
        return self.array_type.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    # Copies.

    def __copy__(self) -> Self:
        twin: Self = views.alias(self, self._make(None, self._type))
        return twin.requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            problem = "only leaf variables can be deep-copied."
            raise located(RuntimeError, problem, "Copy its detach() instead.")
        twin = memo[id(self)] = self.wrap(self.array).requires_grad_(self.requires_grad)
        twin._grad = copy.deepcopy(self.grad, memo)
        vars(twin).update(copy.deepcopy(self._users_attributes(), memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _unpickle, (type(self), self.array, self.requires_grad), self._users_attributes()

    def _users_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}


_OWN_ATTRIBUTES = {
    "_born",
    *(name for kind in (Holder, Differentiable) for name in (*vars(kind), *kind.__annotations__)),
}


def _unpickle(kind: type[BaseVariable], array: Array, requires_grad: bool) -> BaseVariable:
    return kind.wrap(array).requires_grad_(requires_grad)


def clone(x: Array) -> Array:
    return x


def _simplified(key: Any) -> Any:
    """A key in which variables are arrays, and known integers of any class are Python's."""
    if type(key) is tuple:
        return tuple([entry if type(entry) is tuple else _simplified(entry) for entry in key])
    if type(key) is slice:
        bounds = key.start, key.stop, key.step
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    key = key._payload() if isinstance(key, Holder) else key
    is_known = isinstance(key, (np.integer, np.ndarray)) or type(key) is Array
    return int(key) if is_known and not key.shape and key.dtype.kind in "iu" else key


@contextmanager
def substituted(pairs: Iterable[tuple[BaseVariable, Any]]) -> Iterator[list[Any]]:
    """Within the block, in this thread, each variable acts as the value that it is paired with.

    Writes go to the stand-ins, which the block receives as a list.
    """
    stand_ins = {
        id(x): (x, type(x).wrap(value if isinstance(value, Holder) else as_array(value)))
        for x, value in pairs
    }
    with Scope() as scope:
        scope.stand_ins.update(stand_ins)
        yield [stand_in for _, stand_in in stand_ins.values()]
