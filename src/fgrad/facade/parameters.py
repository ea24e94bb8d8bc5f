"""Work on the gradients and the values of many parameters at once."""

import math
from collections.abc import Iterable
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.facade.base import BaseVariable
from fgrad.facade.modes import no_grad
from fgrad.facade.operations import run
from fgrad.facade.sparse import SparseRows
from fgrad.facade.variable import Variable
from fgrad.learning import clipping
from fgrad.primitives.vectors import pieces

Parameters = BaseVariable | Iterable[BaseVariable]


def _listed(parameters: Parameters) -> list[Any]:
    return [parameters] if isinstance(parameters, BaseVariable) else list(parameters)


def zero_gradients(parameters: Iterable[Any], set_to_none: bool) -> None:
    for parameter in parameters:
        if set_to_none or isinstance(parameter.grad, SparseRows):
            parameter.grad = None
        elif parameter.grad is not None:
            parameter.grad.detach_().assign(0)


def _dense_gradients(parameters: Parameters) -> list[Any]:
    found = []
    for parameter in _listed(parameters):
        if isinstance(parameter.grad, SparseRows):
            parameter.grad = parameter.result_class.wrap(parameter.grad.to_dense())
        if parameter.grad is not None:
            found.append(parameter.grad)
    return found


def _overwrite(variables: list[Any], values: Iterable[Any]) -> None:
    with no_grad():
        for variable, value in zip(variables, values):
            variable.assign(value)


def clip_grad_norm_(
    parameters: Parameters,
    max_norm: Any,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> Any:
    """Scale the gradients down together to a norm of at most `max_norm`; return their old norm."""
    grads = _dense_gradients(parameters)
    arrays = [grad.array for grad in grads]
    clipped, norm = clipping.clip_by_global_norm(arrays, max_norm, float(norm_type))
    if error_if_nonfinite and not fnp.isfinite(norm):
        raise located(RuntimeError, f"the norm of the gradients is {norm}, which is non-finite.")
    _overwrite(grads, clipped)
    return (grads[0].result_class if grads else Variable).wrap(norm)


def clip_grad_value_(parameters: Parameters, clip_value: Any) -> None:
    """Clip each element of each gradient to [-clip_value, clip_value]."""
    grads = _dense_gradients(parameters)
    _overwrite(grads, clipping.clip_by_value([grad.array for grad in grads], clip_value))


def _joined(*arrays: Array) -> Any:
    return fnp.concatenate([fnp.ravel(x) for x in arrays])


def parameters_to_vector(parameters: Parameters) -> Any:
    """All the values, end to end."""
    return run(_joined, _listed(parameters))


def _separated(vector: Array, *shapes: tuple[int, ...]) -> list[Array]:
    if vector.shape != (total := sum(map(math.prod, shapes)),):
        raise located(ValueError, f"the parameters hold {total} values, but got {vector.type}.")
    return pieces(vector, shapes)


def vector_to_parameters(vec: Any, parameters: Parameters) -> None:
    """The inverse of `parameters_to_vector`."""
    listed = _listed(parameters)
    _overwrite(listed, run(_separated, [vec], tuple(tuple(each.shape) for each in listed)))
