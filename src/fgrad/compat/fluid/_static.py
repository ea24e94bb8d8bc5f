"""The variables of a program: names with a shape and a dtype, and no value until a run."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any, NoReturn

from fgrad.compat.fluid._variable import Variable
from fgrad.compat.fluid.core import VAR_TYPES, VarType, numpy_dtype
from fgrad.core.errors import located
from fgrad.core.types import FLOAT32, DType

if TYPE_CHECKING:
    from fgrad.compat.fluid.framework import Block


def _message(name: str, *lines: str) -> str:
    return f"{name} {{\n{textwrap.indent(''.join(lines), '  ')}}}\n"


class StaticVariable(Variable):
    """A field that was left out at first may be given when the name is declared again."""

    name = property(lambda self: self._name)
    shape = property(lambda self: self._fields.get("shape", ()))
    dtype = property(lambda self: self._fields.get("dtype", VarType.FP32))
    lod_level = property(lambda self: self._fields.get("lod_level", 0))
    type = property(lambda self: self._fields.get("type", VarType.LOD_TENSOR))
    stop_gradient = False
    error_clip = property(lambda _: None)
    is_data = need_check_feed = False

    def __init__(self, block: Block, name: str) -> None:
        self.block, self._name = block, name
        self._fields: dict[str, Any] = {}

    def declare(self, shape: Any = None, dtype: Any = None, **others: Any) -> None:
        """Give fields their values. One that has another value already is an error."""
        if shape is not None:
            shape = tuple(-1 if length is None else int(length) for length in shape)
        dtype = None if dtype is None else VAR_TYPES[numpy_dtype(dtype)]
        fields = {"shape": shape, "dtype": dtype, **others}
        given = {field: value for field, value in fields.items() if value is not None}
        for field, value in given.items():
            if self._fields.get(field, value) != value:
                raise located(
                    ValueError,
                    f"Variable {self.name} has been created before. The previous {field} is "
                    f"{self._fields[field]}; the new {field} is {value}. They are not matched.",
                )
        self._fields.update(given)

    @property
    def persistable(self) -> bool:
        """Whether its value lives in the scope from one run to the next."""
        return bool(self._fields.get("persistable"))

    @persistable.setter
    def persistable(self, persists: bool) -> None:
        self._fields["persistable"] = bool(persists)
        self.block.program.changed()

    @property
    def array_type(self) -> tuple[tuple[int | None, ...] | None, DType]:
        """The shape and the dtype in the graph's terms."""
        shape = tuple(None if length < 0 else length for length in self.shape)
        dtype = numpy_dtype(self._fields.get("dtype", FLOAT32))
        return shape if "shape" in self._fields else None, dtype

    def _needs_a_value(self, *_: Any, **__: Any) -> NoReturn:
        raise located(
            AssertionError,
            f"{self.name} has no value outside dygraph mode.",
            "Fetch it with Executor.run, or work within fluid.dygraph.guard().",
        )

    numpy = detach = backward = gradient = clear_gradient = set_value = _needs_a_value

    def __iter__(self) -> Any:
        if not self.shape or self.shape[0] < 0:
            raise located(TypeError, f"cannot iterate over {self.name}, of shape {self.shape}.")
        return map(self.__getitem__, range(self.shape[0]))

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        """The description in Fluid's text form."""
        fields = self._fields
        if throw_on_error and "dtype" not in fields:
            raise located(ValueError, f"Variable {self.name} has no data type yet.")
        lines = [f"data_type: {self.dtype.name}\n"] * ("dtype" in fields)
        lines += [f"dims: {length}\n" for length in self.shape]
        if self.type is VarType.SELECTED_ROWS:
            body = _message("selected_rows", *lines)
        else:
            level = f"lod_level: {self.lod_level}\n" * ("lod_level" in fields)
            body = _message("lod_tensor", _message("tensor", *lines), level)
        text = f'name: "{self.name}"\n' + _message("type", f"type: {self.type.name}\n", body)
        text += f"persistable: {str(self.persistable).lower()}\n" * ("persistable" in fields)
        text += "need_check_feed: true\n" * self.need_check_feed
        return text + f"error_clip: None\nstop_gradient: {self.stop_gradient}\n" * with_details


class Parameter(StaticVariable):
    """A persistable variable that an optimizer trains."""

    trainable = True
    regularizer: Any = None
    gradient_clip_attr: Any = None
    optimize_attr: dict[str, float]
