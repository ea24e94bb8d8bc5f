"""How the arrays of a collective lie in its messages, and the C call that sends each message."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from fgrad.compiler.loops.foreign import Outside
from fgrad.core.errors import located
from fgrad.core.types import INT64, ArrayType, DType
from fgrad.distributed.world import current_world

# "gather" adds a first axis, of ranks. "scatter" sums, and leaves each rank its own row of that.
Kind = Literal["sum", "broadcast", "gather", "scatter"]

_INT = np.dtype(np.intc)
_MOST_ELEMENTS = np.iinfo(_INT).max


class Route(NamedTuple):
    """What a collective does, and what it is called when the ranks compare theirs."""

    kind: Kind
    name: str
    paths: tuple[str, ...]  # Of each array in the user's tree.
    root: int = 0

    def describe(self, types: Sequence[ArrayType]) -> str:
        arrays = [f"{path} {type}".lstrip() for path, type in zip(self.paths, types)]
        return f"{self.name} of {', '.join(arrays)}" if arrays else self.name

    @property
    def rows(self) -> tuple[int, int]:
        """How many rows each message has when it is sent, and when it has arrived."""
        size = current_world().size
        return size if self.kind == "scatter" else 1, size if self.kind == "gather" else 1

    def __repr__(self) -> str:
        return self.name


class Message(NamedTuple):
    """The arrays of one dtype, end to end in each row."""

    dtype: DType
    length: int  # Of a row.
    places: dict[int, slice]  # By the number of the array.


def messages_of(route: Route, types: Sequence[ArrayType]) -> list[Message]:
    found: dict[DType, Message] = {}
    for number, type in enumerate(types):
        if type.size:
            dtype, start, places = found.get(type.dtype) or Message(type.dtype, 0, {})
            places[number] = slice(start, start + type.size // route.rows[0])
            found[dtype] = Message(dtype, places[number].stop, places)
    for dtype, length, _ in found.values():
        if length > _MOST_ELEMENTS:
            problem = f"{route.name} has {length} {dtype} elements; MPI takes {_MOST_ELEMENTS}."
            raise located(ValueError, problem, "Send the tree in parts.")
    return list(found.values())


class CCall(NamedTuple):
    name: str
    function: Outside
    arguments: tuple[Any, ...]  # Memory, or `Outside`.

    def run(self) -> None:
        """With NumPy arrays as the memory."""
        arguments = [
            np.ctypeslib.as_ctypes_type(x.dtype)(x.value)
            if isinstance(x, Outside)
            else ctypes.c_void_p(x.ctypes.data)
            for x in self.arguments
        ]
        _function(self.name)(*arguments)


@cache
def _function(name: str) -> Any:
    """From the library that mpi4py is linked with."""
    return ctypes.CDLL(current_world().mpi.__file__)[name]


def _handle(thing: Any) -> Outside:
    """A handle is an int in MPICH, and a pointer in Open MPI."""
    width = current_world().mpi._sizeof(thing)
    return Outside(ctypes.c_ssize_t(thing.handle).value, np.dtype(f"i{width}"))


def _call(name: str, *arguments: Any) -> CCall:
    address = ctypes.cast(_function(name), ctypes.c_void_p).value
    assert address is not None
    return CCall(name, Outside(address), (*arguments, _handle(current_world().connection())))


def _elements(count: int, dtype: DType) -> tuple[Outside, Outside]:
    # MPI has no float16, which is only ever moved, never added.
    code = "h" if dtype == np.float16 else dtype.char
    return Outside(count, _INT), _handle(current_world().mpi.Datatype.fromcode(code))


def _reduction(memory: Any, count: int, dtype: DType, operation: Any) -> CCall:
    in_place = Outside(ctypes.c_ssize_t(int(current_world().mpi.IN_PLACE)).value)
    return _call("MPI_Allreduce", in_place, memory, *_elements(count, dtype), _handle(operation))


def word_copy(target: Any, source: Any) -> CCall:
    """Either may be a NumPy array of one int64, which must outlive the code."""
    ends = [Outside(x.ctypes.data) if isinstance(x, np.ndarray) else x for x in (target, source)]
    copy = Outside(ctypes.cast(ctypes.memmove, ctypes.c_void_p).value)  # type: ignore[arg-type]
    return CCall("memmove", copy, (*ends, Outside(INT64.itemsize)))


def header_call(header: Any) -> CCall:
    """The exchange that `World.agree` makes."""
    current_world().connection()
    return _reduction(header, 2, INT64, current_world().mpi.MAX)


def message_call(route: Route, message: Message, sent: Any, received: Any) -> CCall:
    add, elements = current_world().mpi.SUM, _elements(message.length, message.dtype)
    if route.kind == "sum":
        return _reduction(sent, message.length, message.dtype, add)
    if route.kind == "broadcast":
        return _call("MPI_Bcast", sent, *elements, Outside(route.root, _INT))
    if route.kind == "gather":
        return _call("MPI_Allgather", sent, *elements, received, *elements)
    return _call("MPI_Reduce_scatter_block", sent, received, *elements, _handle(add))
