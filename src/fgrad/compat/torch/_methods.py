"""Attaches the operators, the methods and their in-place forms to `Tensor`."""

from typing import Any

import fgrad.numpy as fnp
from fgrad.compat.torch import _creation, _indexing, _products, _random, _shapes  # noqa: F401
from fgrad.compat.torch._dtypes import BY_NAME, LEGACY_NAMES, dtype, promoted
from fgrad.compat.torch._elementwise import binary, choose, power, unary
from fgrad.compat.torch._refusals import lacks, unsupported
from fgrad.compat.torch._tensor import Tensor, legacy_array, write
from fgrad.compat.torch._translation import (
    FUNCTIONS,
    METHODS,
    Function,
    export,
    traced_as,
    with_each_default,
)
from fgrad.facade.operations import binary_method, unary_method

# Each operator's name in Python, its name in `grad_fn`, and its body.
_ARITHMETIC = {
    "add": ("add", binary(fnp.add, promoted)),
    "sub": ("sub", binary(fnp.subtract, promoted)),
    "mul": ("mul", binary(fnp.multiply, promoted)),
    "truediv": ("div", binary(fnp.divide)),
    "floordiv": ("div", binary(fnp.floor_divide, promoted)),
    "mod": ("remainder", binary(fnp.remainder, promoted)),
    "matmul": ("mm", _products.matmul),
    "and": ("and", binary(fnp.bitwise_and, promoted)),
    "or": ("or", binary(fnp.bitwise_or, promoted)),
    "xor": ("xor", binary(fnp.bitwise_xor, promoted)),
    "lshift": ("lshift", binary(fnp.left_shift, promoted)),
    "rshift": ("rshift", binary(fnp.right_shift, promoted)),
}
_COMPARISONS = {
    "eq": fnp.equal, "ne": fnp.not_equal, "lt": fnp.less, "le": fnp.less_equal,
    "gt": fnp.greater, "ge": fnp.greater_equal,
}  # fmt: skip
_UNARY = {"neg": fnp.negative, "pos": fnp.positive, "abs": fnp.absolute, "invert": fnp.invert}
_IN_PLACE = """abs acos add addcdiv addcmul addmm addmv asin atan atan2 baddbmm bitwise_and
    bitwise_not bitwise_or bitwise_xor ceil clamp clamp_max clamp_min clip cos cosh cumprod cumsum
    div divide eq erf erfinv exp expm1 floor floor_divide fmod frac ge gt index_add index_copy
    index_fill le lerp log log10 log1p log2 logical_and logical_not logical_or logical_xor lt
    masked_fill mul multiply nan_to_num ne neg pow reciprocal relu remainder round rsqrt scatter
    scatter_add scatter_reduce sigmoid sign sin sinh sqrt square sub subtract tan tanh tril triu
    true_divide trunc"""
_ABSENT = """apply_ as_strided bfloat16 cummax cummin data_ptr histc index_put index_put_
    masked_scatter masked_scatter_ mode renorm resize_ set_ share_memory_ storage storage_offset
    stride to_dense to_sparse untyped_storage"""


def in_place(function: Function) -> Function:
    return lambda input, *args, **options: write(input, function(input, *args, **options))


def _reshaping_in_place(function: Function) -> Function:
    def method(self: Any, *args: Any, **options: Any) -> Any:
        unsupported("a change of shape in place", requires_grad=self.requires_grad)
        self.data = function(self.detach(), *args, **options)
        return self

    return method


def _attach_operators() -> None:
    members: dict[str, Function] = {
        "pow": power,
        "rpow": lambda self, base: power(base, self),
        "ipow": in_place(power),
    }
    for operator, (name, body) in _ARITHMETIC.items():
        traced = traced_as(name, body)
        members[operator] = binary_method(traced)
        members[f"r{operator}"] = binary_method(traced, reflected=True)
        if operator != "matmul":
            members[f"i{operator}"] = in_place(members[operator])
    for name, compare in _COMPARISONS.items():
        members[name] = binary_method(traced_as(name, binary(compare, promoted)))
    for name, compute in _UNARY.items():
        members[name] = unary_method(traced_as(name, unary(compute, promoted)))
    for operator, member in members.items():
        setattr(Tensor, f"__{operator}__", member)


def _view(self: Any, *shape: Any, size: Any = None) -> Any:
    if shape and type(shape[0]) is dtype:
        unsupported("view", dtype=shape[0])
    return _shapes.view(self, *shape, shape=size)


def _converter(to: dtype) -> Function:
    return lambda self: _creation.to(self, dtype=to)


def _fill_diagonal(self: Any, fill_value: Any) -> Any:
    unsupported("fill_diagonal_", ndim=self.ndim != 2)
    self.diagonal().assign(fill_value)
    return self


def _absent(name: str) -> property:
    """A `__getattr__` could do this for any name, but would slow every read of an attribute."""

    def refuse(self: Any) -> Any:
        raise lacks("Tensor", name)

    return property(refuse)


def attach() -> None:
    with_each_default(_attach_operators)
    for name in ("numel", "is_floating_point", "is_complex", "clone", "detach"):
        export(getattr(Tensor, name), name, method=False)
    members: dict[str, Any] = {
        **METHODS,
        **{f"{name}_": in_place(METHODS[name]) for name in _IN_PLACE.split()},
        **{
            f"{name}_": _reshaping_in_place(METHODS[name])
            for name in ("squeeze", "unsqueeze", "t", "transpose")
        },
        **{word.lower(): _converter(BY_NAME[name]) for word, name in LEGACY_NAMES.items()},
        **{name: _converter(BY_NAME[name]) for name in ("cfloat", "cdouble")},
        "to": _creation.to,
        "type": _creation.type_method,
        "type_as": lambda self, other: _creation.to(self, other),
        "pin_memory": lambda self: self,
        "new": lambda self, *data: Tensor(
            legacy_array(data, self.array_type.dtype), device=self.device
        ),
        "view": _view,
        "view_as": lambda self, other: _shapes.view(self, other.shape),
        "reshape_as": lambda self, other: _shapes.reshape(self, other.shape),
        "expand": _shapes.expand,
        "expand_as": lambda self, other: _shapes.expand(self, other.shape),
        "split": lambda self, split_size, dim=0: _shapes.split(self, split_size, dim),
        "repeat": _shapes.repeat,
        "unfold": _shapes.unfold,
        "where": lambda self, condition, other: choose(condition, self, other),
        "copy_": lambda self, src, non_blocking=False: self.assign(src),
        "fill_": lambda self, value: self.assign(value),
        "zero_": lambda self: self.assign(0),
        "fill_diagonal_": _fill_diagonal,
        "T": property(lambda self: _shapes.permute(self, *reversed(range(self.ndim)))),
        "mT": property(lambda self: _shapes.transpose(self, -2, -1)),
        "H": property(lambda self: self.t().conj()),
        "mH": property(METHODS["adjoint"]),
        "real": property(FUNCTIONS["real"]),
        "imag": property(FUNCTIONS["imag"]),
        "itemsize": property(Tensor.element_size),
        "nbytes": property(lambda self: self.array_type.nbytes),
        "__contains__": lambda self, value: bool((self == value).any()),
        "__reversed__": lambda self: self.flip(0),
        **{name: _absent(name) for name in _ABSENT.split()},
    }
    for name, member in members.items():
        setattr(Tensor, name, member)
