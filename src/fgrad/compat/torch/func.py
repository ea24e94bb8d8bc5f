"""`torch.func`: fgrad's transforms, on functions of tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import fgrad
from fgrad.compat.torch._refusals import missing_names, unsupported
from fgrad.compat.torch._shapes import stack
from fgrad.compat.torch._tensor import as_tensors
from fgrad.core import tree
from fgrad.core.errors import located
from fgrad.facade.operations import lifted
from fgrad.facade.randomness import get_rng_state
from fgrad.nn import functional_call as functional_call
from fgrad.transforms.wrapper import Transformed

__getattr__ = missing_names(__name__)

Function = Callable[..., Any]


def _call_with_tensors(func: Function, args: Any, kwargs: Any) -> Any:
    return func(*as_tensors(args), **(kwargs and as_tensors(kwargs)))


def _taking_tensors(func: Function) -> Function:
    """`func` as fgrad's transforms can call it."""
    return Transformed(_call_with_tensors, func)


def _call_lifted(func: Function, args: Any, kwargs: Any) -> Any:
    return as_tensors(lifted(func, *args, **kwargs))


def _conjugated(value: Any) -> Any:
    """PyTorch's complex gradients are the conjugates of those of fgrad's transforms."""
    return tree.map_leaves(lambda x: x.conj() if x.is_complex() else x, value)


def _jacobian(transform: Function) -> Function:
    def function(func: Function, argnums: Any = 0, has_aux: bool = False) -> Function:
        return Transformed(_call_lifted, transform(_taking_tensors(func), argnums, has_aux=has_aux))

    return function


jacrev, jacfwd, hessian = map(_jacobian, (fgrad.jacrev, fgrad.jacfwd, fgrad.hessian))


def _grad_and_value(func: Function, args: Any, kwargs: Any, argnums: Any, has_aux: bool) -> Any:
    both = fgrad.value_and_grad(_taking_tensors(func), argnums, has_aux=has_aux)
    value, gradient = _call_lifted(both, args, kwargs)
    return _conjugated(gradient), value


def _grad(func: Function, args: Any, kwargs: Any, argnums: Any, has_aux: bool) -> Any:
    gradient, value = _grad_and_value(func, args, kwargs, argnums, has_aux)
    return (gradient, value[1]) if has_aux else gradient


def grad_and_value(func: Function, argnums: Any = 0, has_aux: bool = False) -> Function:
    return Transformed(_grad_and_value, func, argnums, has_aux)


def grad(func: Function, argnums: Any = 0, has_aux: bool = False) -> Function:
    return Transformed(_grad, func, argnums, has_aux)


def jvp(func: Function, primals: Any, tangents: Any, *, has_aux: bool = False) -> Any:
    return _call_lifted(fgrad.jvp, (_taking_tensors(func), primals, tangents), {"has_aux": has_aux})


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    arguments = (_taking_tensors(func), *primals)
    outputs, pullback, *aux = _call_lifted(fgrad.vjp, arguments, {"has_aux": has_aux})
    return outputs, lambda v: _conjugated(_call_lifted(pullback, (_conjugated(v),), {})), *aux


def _vmap(func: Function, args: Any, kwargs: Any, in_dims: Any, out_dims: Any, same: bool) -> Any:
    key = get_rng_state()
    mapped = fgrad.vmap(_taking_tensors(lambda *each: func(*each, **kwargs)), in_dims, out_dims)
    result = _call_lifted(mapped, args, {})
    if not same and get_rng_state() is not key:
        raise located(
            RuntimeError,
            "vmap: the function drew random numbers, which all of the batch would share.",
            "Pass randomness='same', or draw the numbers outside and map over them.",
        )
    return result


def vmap(
    func: Function, in_dims: Any = 0, out_dims: Any = 0, randomness: str = "error"
) -> Function:
    unsupported("vmap", randomness=randomness not in ("error", "same"))
    return Transformed(_vmap, func, in_dims, out_dims, randomness == "same")


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Any], ...]:
    def stacked(*tensors: Any) -> Any:
        return stack(tensors).detach().requires_grad_(tensors[0].requires_grad)

    states = [(dict(each.named_parameters()), dict(each.named_buffers())) for each in models]
    return tuple(tree.map_leaves(stacked, *states))
