"""Affine layers, embeddings, dropout, and layers that only change the shape."""

import math
from collections.abc import Iterable
from typing import Any, Self

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.facade import initialization
from fgrad.facade.modes import no_grad
from fgrad.facade.modules import functional
from fgrad.facade.modules.functional import compute
from fgrad.facade.modules.module import Module
from fgrad.learning import dense
from fgrad.numpy.arguments import axis_number, integers


def fill_uniformly(parameters: Iterable[Any], fan_in: int) -> None:
    """PyTorch's default for weights and biases alike: uniform within 1 / sqrt(fan_in)."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    for parameter in parameters:
        if parameter is not None:
            initialization.uniform_(parameter, -bound, bound)


class Identity(Module):
    """Returns its input. It takes any arguments, to stand in for any other layer."""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def forward(self, x: Any) -> Any:
        return x


class Linear(Module):
    """x @ weight.T + bias."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        shape = out_features, in_features
        self._add_parameters(device, dtype, weight=shape, bias=shape[:1] if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniformly([self.weight, self.bias], self.in_features)

    def forward(self, x: Any) -> Any:
        return compute(dense.linear, (x, self.weight, self.bias))

    def extra_repr(self) -> str:
        return f"{self._describe(in_features=..., out_features=...)}, bias={self.bias is not None}"


class Bilinear(Module):
    """x1 @ weight[k] @ x2 + bias[k] for each output k."""

    def __init__(
        self, in1_features: int, in2_features: int, out_features: int, bias: bool = True,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.out_features, self.in1_features, self.in2_features = shape = (
            out_features,
            in1_features,
            in2_features,
        )
        self._add_parameters(device, dtype, weight=shape, bias=shape[:1] if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniformly([self.weight, self.bias], self.in1_features)

    def forward(self, x1: Any, x2: Any) -> Any:
        return compute(dense.bilinear, (x1, x2, self.weight, self.bias))

    def extra_repr(self) -> str:
        sizes = self._describe(in1_features=..., in2_features=..., out_features=...)
        return f"{sizes}, bias={self.bias is not None}"


class Embedding(Module):
    """A table of vectors. With `sparse`, its gradient holds only the rows that were read."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *,
        sparse: bool = False, device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.sparse = num_embeddings, embedding_dim, sparse
        self.padding_idx = dense.padding_row(padding_idx, num_embeddings)
        self._add_parameters(device, dtype, weight=(num_embeddings, embedding_dim))
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Any, freeze: bool = True, padding_idx: int | None = None, *,
        sparse: bool = False,
    ) -> Self:  # fmt: skip
        weight = cls.parameter_class(embeddings, requires_grad=not freeze)
        if weight.ndim != 2:
            raise located(ValueError, f"an embedding table has two axes, not {weight.ndim}.")
        layer = cls(len(weight), 0, padding_idx, sparse=sparse)
        layer.weight, layer.embedding_dim = weight, weight.shape[1]
        return layer

    weight: Any

    def reset_parameters(self) -> None:
        initialization.normal_(self.weight)
        if self.padding_idx is not None:
            with no_grad():
                self.weight[self.padding_idx] = 0

    def forward(self, indices: Any) -> Any:
        return functional.embedding(indices, self.weight, self.padding_idx, sparse=self.sparse)

    def extra_repr(self) -> str:
        return self._describe("num_embeddings", "embedding_dim", padding_idx=None, sparse=False)


class Dropout(Module):
    """While training, zeroes each element with probability `p` and scales up the others."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        dense.check_probability(p)
        self.p, self.inplace = p, inplace

    def forward(self, x: Any) -> Any:
        return functional.dropout(x, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return self._describe(p=..., inplace=...)


class Dropout2d(Dropout):
    """Drops whole channels."""

    def forward(self, x: Any) -> Any:
        return functional.dropout2d(x, self.p, self.training, self.inplace)


def _flatten(x: Array, start: int, end: int) -> Any:
    start, end = axis_number(start, x.ndim), axis_number(end, x.ndim) + 1
    if start >= end:
        raise located(ValueError, "Flatten's start_dim cannot come after its end_dim.")
    return fnp.reshape(x, (*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:]))


class Flatten(Module):
    """Merges a range of axes, by default all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Any:
        return compute(_flatten, (x,), self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return self._describe(start_dim=..., end_dim=...)


def _unflatten(x: Array, axis: int, sizes: tuple[int, ...]) -> Any:
    axis = axis_number(axis, x.ndim)
    return fnp.reshape(x, x.shape[:axis] + sizes + x.shape[axis + 1 :])


class Unflatten(Module):
    """Splits one axis into several."""

    def __init__(self, dim: int, unflattened_size: Any) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, integers(unflattened_size)

    def forward(self, x: Any) -> Any:
        return compute(_unflatten, (x,), self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return self._describe(dim=..., unflattened_size=...)
