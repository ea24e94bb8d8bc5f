"""Gives `Tensor` its operators. `==` stays identity: tensors are keys."""

from typing import Any

from fgrad.compat.tf1 import _math
from fgrad.compat.tf1._indexing import getitem
from fgrad.compat.tf1._tensor import Tensor

_ARITHMETIC: dict[str, Any] = {
    "add": _math.add, "sub": _math.subtract, "mul": _math.multiply, "truediv": _math.truediv,
    "floordiv": _math.floordiv, "mod": _math.mod, "pow": _math.power, "matmul": _math.matmul,
    "and": _math.logical_and, "or": _math.logical_or, "xor": _math.logical_xor,
}  # fmt: skip
_OTHERS: dict[str, Any] = {
    "lt": _math.less, "le": _math.less_equal, "gt": _math.greater, "ge": _math.greater_equal,
    "neg": _math.negative, "abs": _math.absolute, "invert": _math.logical_not, "getitem": getitem,
}  # fmt: skip


def _attach(name: str, function: Any) -> None:
    setattr(Tensor, f"__{name}__", lambda x, y: function(x, y, name=name))
    setattr(Tensor, f"__r{name}__", lambda x, y: function(y, x, name=name))


for _name, _function in _ARITHMETIC.items():
    _attach(_name, _function)
for _name, _function in _OTHERS.items():
    setattr(Tensor, f"__{_name}__", _function)
