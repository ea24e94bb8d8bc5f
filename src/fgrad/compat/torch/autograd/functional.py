"""`torch.autograd.functional`: the transforms of `torch.func`, applied at once."""

from collections.abc import Callable
from typing import Any

from fgrad.compat.torch import func as transforms
from fgrad.compat.torch._refusals import missing_names
from fgrad.core import tree

__getattr__ = missing_names(__name__)

Function = Callable[..., Any]


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], Any]:
    """The inputs as a tuple, and the `argnums` that gives results in the form that they had."""
    return (inputs, tuple(range(len(inputs)))) if isinstance(inputs, tuple) else ((inputs,), 0)


def _released(result: Any, create_graph: bool) -> Any:
    return result if create_graph else tree.map_leaves(lambda x: x.detach(), result)


def _or_ones(v: Any, like: Any) -> Any:
    return like.new_ones(1).view_as(like) if v is None else v


def jacobian(
    func: Function, inputs: Any, create_graph: bool = False, *, vectorize: bool = False
) -> Any:
    args, argnums = _arguments(inputs)
    return _released(transforms.jacrev(func, argnums)(*args), create_graph)


def hessian(
    func: Function, inputs: Any, create_graph: bool = False, *, vectorize: bool = False
) -> Any:
    return jacobian(_gradient(func, inputs), inputs, create_graph)


def _gradient(func: Function, inputs: Any) -> Function:
    return transforms.grad(lambda *args: func(*args).reshape(()), _arguments(inputs)[1])


def vjp(func: Function, inputs: Any, v: Any = None, create_graph: bool = False) -> Any:
    outputs, pullback = transforms.vjp(func, *_arguments(inputs)[0])
    pulled = pullback(_or_ones(v, outputs))
    return _released((outputs, pulled if isinstance(inputs, tuple) else pulled[0]), create_graph)


def jvp(func: Function, inputs: Any, v: Any = None, create_graph: bool = False) -> Any:
    both = transforms.jvp(func, _arguments(inputs)[0], _arguments(_or_ones(v, inputs))[0])
    return _released(both, create_graph)


def vhp(func: Function, inputs: Any, v: Any = None, create_graph: bool = False) -> Any:
    product = vjp(_gradient(func, inputs), inputs, v, create_graph)[1]
    return _released(func(*_arguments(inputs)[0]), create_graph), product


hvp = vhp  # A Hessian is symmetric.
