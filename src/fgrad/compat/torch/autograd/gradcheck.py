"""Checking backward against central differences, one element at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.compat.arguments import listed
from fgrad.compat.torch._refusals import unsupported
from fgrad.compat.torch._tensor import Tensor, known_values
from fgrad.core.errors import located
from fgrad.facade.autograd import grad


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _tracked(values: Any) -> list[Any]:
    return [x for x in listed(values) if isinstance(x, Tensor) and x.requires_grad]


def _floating(values: Any) -> list[Any]:
    return [x for x in listed(values) if isinstance(x, Tensor) and x.array_type.inexact]


def _numerical(evaluate: Callable[[], Any], x: Any, eps: float) -> Any:
    """`x` itself is nudged, since the function may reach it as a module's parameter."""
    original, columns = known_values(x, "gradcheck").copy(), []
    try:
        for position in np.ndindex(original.shape):
            sides = []
            for step in (eps, -eps):
                x.data[position] = original[position] + step
                sides.append(
                    np.concatenate([known_values(y, "gradcheck").flatten() for y in evaluate()])
                )
            x.data[position] = original[position]
            columns.append((sides[0] - sides[1]) / (2 * eps))
    finally:
        x.data.assign(original)
    return np.stack(columns, 1)


def _analytical(outputs: list[Any], x: Any) -> Any:
    def row(y: Any) -> Any:
        (found,) = grad(y, [x], retain_graph=True, allow_unused=True) if y.requires_grad else [None]
        return np.zeros(x.numel()) if found is None else known_values(found, "gradcheck").ravel()

    return np.stack([row(y) for output in outputs for y in output.reshape(-1)])


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    if not _tracked(inputs):
        raise located(ValueError, "gradcheck expects at least one input tensor to require grad.")
    evaluate: Callable[[], Any] = lambda: _floating(func(*listed(inputs)))
    unsupported("gradcheck", complex=any(x.is_complex() for x in _tracked(inputs) + evaluate()))
    for number, x in enumerate(_tracked(inputs)):
        found, expected = _analytical(evaluate(), x), _numerical(evaluate, x, eps)
        if np.allclose(found, expected, rtol, atol):
            continue
        if not raise_exception:
            return False
        advice = [] if x.element_size() == 8 else ["Finite differences need float64 inputs."]
        problem = f"Jacobian mismatch with respect to input {number}."
        raise located(
            GradcheckError, problem, f"numerical:\n{expected}", f"analytical:\n{found}", *advice
        )
    return True


def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any
) -> bool:
    inputs = listed(inputs)
    if grad_outputs is None:
        grad_outputs = [
            y.new_empty(y.shape).normal_().requires_grad_() for y in _tracked(func(*inputs))
        ]

    def gradients(*both: Any) -> Any:
        given, weights = both[: len(inputs)], both[len(inputs) :]
        return grad(_tracked(func(*given)), _tracked(given), weights, True, True, True)

    return gradcheck(gradients, inputs + listed(grad_outputs), **options)
