"""Writing LLVM IR as text, which is many times faster than building it through llvmlite's objects.

A `Value` is a scalar or a vector with a NumPy dtype, and Python's operators on it emit code.
float16 and complex numbers are held as integers of their size, since they are only moved.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fgrad.core.types import BOOL, DTYPES, FLOAT32, FLOAT64, INT64, DType

POINTER = np.dtype(object)
INT8, INT32, UINT64 = np.dtype("int8"), np.dtype("int32"), np.dtype("uint64")
_TYPES = {dtype: f"i{8 * dtype.itemsize}" for dtype in DTYPES}
_TYPES |= {BOOL: "i1", FLOAT32: "float", FLOAT64: "double", POINTER: "ptr"}
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor", "<<": "shl"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def type_text(dtype: DType, lanes: int = 1) -> str:
    return _TYPES[dtype] if lanes == 1 else f"<{lanes} x {_TYPES[dtype]}>"


def _literal(value: Any, dtype: DType) -> str:
    if dtype == POINTER:
        return "null"
    if _TYPES[dtype] in ("float", "double"):
        return "0x" + struct.pack(">d", dtype.type(value)).hex()
    if dtype.kind in "fc":
        return str(int.from_bytes(np.asarray(value, dtype).tobytes(), "little"))
    return str(int(value))


def _operator(symbol: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        return self.function.binary(symbol, *((other, self) if reflected else (self, other)))

    return method


class Value:
    __slots__ = ("dtype", "function", "lanes", "literal", "text")

    def __init__(
        self, function: Function, text: str, dtype: DType, lanes: int = 1, literal: bool = False
    ) -> None:
        self.function, self.text, self.dtype, self.lanes, self.literal = (
            function,
            text,
            dtype,
            lanes,
            literal,
        )

    @property
    def type(self) -> str:
        return type_text(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __neg__(self) -> Value:
        return (
            self.function.emit(f"fneg {self}", self.dtype, self.lanes)
            if self.dtype.kind == "f"
            else 0 - self
        )

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        return self.function.intrinsic("fabs", self)

    def cast(self, instruction: str, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        return self.function.emit(
            f"{instruction} {self} to {type_text(dtype, self.lanes)}", dtype, self.lanes
        )

    def view(self, dtype: Any) -> Value:
        """The same bits as another dtype of the same size."""
        return self.cast("bitcast", dtype)

    def resized(self, dtype: Any) -> Value:
        """An integer as another integer dtype."""

        def bits(each: DType) -> int:
            return 1 if each == BOOL else 8 * each.itemsize

        if bits(np.dtype(dtype)) == bits(self.dtype):
            return Value(self.function, self.text, np.dtype(dtype), self.lanes, self.literal)
        grows = bits(np.dtype(dtype)) > bits(self.dtype)
        return self.cast(
            ("sext" if self.dtype.kind == "i" else "zext") if grows else "trunc", dtype
        )

    def at(self, offset: Value | int, dtype: DType = INT8) -> Value:
        """A pointer that many elements further on."""
        if isinstance(offset, int) and not offset:
            return self
        element = _TYPES[INT8 if dtype == BOOL else dtype]
        position = f"i64 {offset}" if isinstance(offset, int) else offset
        return self.function.emit(f"getelementptr {element}, {self}, {position}", POINTER)

    def load(self, dtype: DType = INT64, lanes: int = 1) -> Value:
        if dtype == BOOL:
            return self.load(INT8, lanes) != 0
        return self.function.emit(
            f"load {type_text(dtype, lanes)}, {self}, align {min(8, dtype.alignment)}", dtype, lanes
        )

    def store(self, value: Value | int) -> None:
        value = self.function.constant(value, INT64) if isinstance(value, int) else value
        value = value.resized(INT8) if value.dtype == BOOL else value
        self.function.lines.append(f"store {value}, {self}, align {min(8, value.dtype.alignment)}")

    def word(self, number: Value | int) -> Value:
        return self.at(number, INT64)

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __floordiv__, __mod__ = _operator("/"), _operator("%")  # Both round towards zero.
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")


class Variable:
    """A mutable local, which LLVM turns into a register."""

    def __init__(self, initial: Value) -> None:
        self.function, self.dtype, self.lanes, self.type = (
            initial.function,
            initial.dtype,
            initial.lanes,
            initial.type,
        )
        self.address = self.function.allocate(self.type)
        self.set(initial)

    def get(self) -> Value:
        return self.function.emit(f"load {self.type}, {self.address}", self.dtype, self.lanes)

    def set(self, value: Value | int) -> None:
        self.function.lines.append(f"store {self.function.like(value, self)}, {self.address}")


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.names: dict[str, str] = {}  # By text: identical functions are compiled once.
        self.definitions: list[str] = []
        self.inlined_math = 0

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *self.definitions])


class Function:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.parameters: list[str] = []
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.numbers = itertools.count()

    def parameter(self, dtype: DType, lanes: int = 1, attribute: str = "") -> Value:
        name = f"%p{len(self.parameters)}"
        self.parameters.append(f"{type_text(dtype, lanes)} {attribute} {name}")
        return Value(self, name, dtype, lanes)

    def finish(self, result: Value | None = None, name: str | None = None) -> str:
        """Add the function to its module, and return its name. A named one is exported."""
        body = "\n  ".join([*self.allocations, *self.lines, f"ret {result or 'void'}"])
        attributes = 'nounwind "min-legal-vector-width"="512"'
        text = f"({', '.join(self.parameters)}) {attributes} {{\n  {body}\n}}"
        if text not in self.module.names or name:
            self.module.names[text] = f"@{name or f'f{len(self.module.names)}'}"
            head = f"define {'' if name else 'internal'} {result.type if result else 'void'}"
            self.module.definitions.append(f"{head} {self.module.names[text]}{text}")
        return self.module.names[text]

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def allocate(self, type: str) -> Value:
        name = f"%v{next(self.numbers)}"
        self.allocations.append(f"{name} = alloca {type}, align 16")
        return Value(self, name, POINTER)

    def constant(self, value: Any, dtype: DType) -> Value:
        return Value(self, _literal(value, dtype), dtype, literal=True)

    def vector(self, scalars: Sequence[Value]) -> Value:
        dtype, lanes = scalars[0].dtype, len(scalars)
        if lanes == 1:
            return scalars[0]
        known = ", ".join(str(x) if x.literal else f"{x.type} poison" for x in scalars)
        result = Value(self, f"<{known}>", dtype, lanes)
        for lane, x in enumerate(scalars):
            if not x.literal:
                result = self.emit(f"insertelement {result}, {x}, i32 {lane}", dtype, lanes)
        return result

    def lane(self, x: Value, lane: int) -> Value:
        return x if x.lanes == 1 else self.emit(f"extractelement {x}, i32 {lane}", x.dtype)

    def shuffle(self, x: Value, lanes: Sequence[int], y: Value | None = None) -> Value:
        if len(lanes) == 1:
            return self.lane(x, lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.emit(
            f"shufflevector {x}, {y or f'{x.type} poison'}, {mask}", x.dtype, len(lanes)
        )

    def splat(self, x: Value, lanes: int) -> Value:
        if x.lanes == lanes:
            return x
        if x.literal:
            return Value(self, f"splat ({x})", x.dtype, lanes)
        first = self.emit(
            f"insertelement {type_text(x.dtype, lanes)} poison, {x}, i32 0", x.dtype, lanes
        )
        return self.emit(
            f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer",
            x.dtype,
            lanes,
        )

    def like(self, x: Any, other: Value | Variable) -> Value:
        return self.splat(x if isinstance(x, Value) else self.constant(x, other.dtype), other.lanes)

    def alike(self, *operands: Any) -> list[Value]:
        """Python numbers and scalars, brought to the type of the widest operand."""
        widest = max((x for x in operands if isinstance(x, Value)), key=lambda x: x.lanes)
        return [self.like(x, widest) for x in operands]

    def binary(self, symbol: str, x: Any, y: Any) -> Value:
        x, y = self.alike(x, y)
        kind, dtype = x.dtype.kind, x.dtype
        sign = "s" if kind == "i" else "u"
        if symbol in _COMPARISONS:
            name, dtype = _COMPARISONS[symbol], BOOL
            ordering = "" if name in ("eq", "ne") else sign
            name = (
                f"fcmp {'u' if name == 'ne' else 'o'}{name}"
                if kind == "f"
                else f"icmp {ordering}{name}"
            )
        elif kind == "f":
            name = "f" + _ARITHMETIC.get(symbol, "div")
        else:
            name = (
                _ARITHMETIC.get(symbol)
                or {"/": f"{sign}div", "%": f"{sign}rem", ">>": "ashr" if kind == "i" else "lshr"}[
                    symbol
                ]
            )
        return self.emit(f"{name} {x}, {y.text}", dtype, x.lanes)

    def select(self, condition: Value, x: Any, y: Any) -> Value:
        x, y = self.alike(x, y)
        lanes = max(condition.lanes, x.lanes)
        return self.emit(
            f"select {condition}, {self.splat(x, lanes)}, {self.splat(y, lanes)}", x.dtype, lanes
        )

    def call(
        self, callee: str | Value, dtype: DType | None, *arguments: Any, lanes: int = 1
    ) -> Any:
        """Call a function of this module ("@name"), an external one ("name") or a pointer."""
        values = [self.constant(x, INT64) if isinstance(x, int) else x for x in arguments]
        result = "void" if dtype is None else type_text(dtype, lanes)
        name = callee.text if isinstance(callee, Value) else callee
        if name[0] not in "@%":
            self.module.declarations[name] = (
                f"declare {result} @{name}({', '.join(x.type for x in values)})"
            )
            name = f"@{name}"
        instruction = f"call {result} {name}({', '.join(map(str, values))})"
        if dtype is None:
            return self.lines.append(instruction)
        return self.emit(instruction, dtype, lanes)

    def intrinsic(self, name: str, *operands: Any) -> Value:
        """One of LLVM's elementwise intrinsics, whose operands and result have one type."""
        values = self.alike(*operands)
        dtype, lanes = values[0].dtype, values[0].lanes
        suffix = (
            f"v{lanes}" * (lanes > 1) + f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        )
        result: Value = self.call(f"llvm.{name}.{suffix}", dtype, *values, lanes=lanes)
        return result

    def any(self, x: Value) -> Value:
        if x.lanes == 1:
            return x
        bits = self.emit(f"bitcast {x} to i{x.lanes}", INT64)
        return self.emit(f"icmp ne i{x.lanes} {bits.text}, 0", BOOL)

    def label(self) -> str:
        return f"b{next(self.numbers)}"

    def place(self, label: str) -> None:
        self.lines += [f"br label %{label}", f"{label}:"]

    def jump_if(self, condition: Value, label: str, rarely: bool = False) -> None:
        after = self.label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 9999}' if rarely else ""
        self.lines += [f"br {condition}, label %{label}, label %{after}{weights}", f"{after}:"]

    def jump(self, label: str) -> None:
        self.lines += [f"br label %{label}", f"{self.label()}:"]

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        inside, after = self.label(), self.label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 9999}' if rarely else ""
        self.lines += [f"br {condition}, label %{inside}, label %{after}{weights}", f"{inside}:"]
        yield
        self.place(after)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """Yields the label that leaves the loop."""
        top, after = self.label(), self.label()
        self.place(top)
        yield after
        self.lines += [f"br label %{top}", f"{after}:"]

    @contextmanager
    def repeat(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """A loop that is known to run at least once."""
        counter = Variable(self.constant(start, INT64) if isinstance(start, int) else start)
        top = self.label()
        self.place(top)
        position = counter.get()
        yield position
        following = self.emit(f"add nsw {position}, {step}", INT64)
        counter.set(following)
        self.jump_if(following < stop if step > 0 else following > stop, top)

    @contextmanager
    def count(self, start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
        with self.when(stop > start), self.repeat(start, stop, step) as position:
            yield position
