"""`einsum`: reading its subscripts."""

import operator
import string
from typing import Any

import numpy as np

from fgrad.core.array import Array, with_weakness
from fgrad.core.errors import located
from fgrad.core.operation import apply
from fgrad.numpy.arguments import cast_safely, check_placement, optional_dtype, reject, require
from fgrad.numpy.composite import frozen
from fgrad.numpy.introspection import shape
from fgrad.numpy.products import labelled_product

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _labels(subscript: str, ndim: int) -> list[Any]:
    """Letters label themselves, and the axes under "..." are numbered from the right."""
    before, dots, after = subscript.partition("...")
    hidden = ndim - len(before) - len(after)
    if (
        not all(letter.isalpha() for letter in before + after)
        or hidden < 0
        or (hidden and not dots)
    ):
        raise located(ValueError, f"einsum: the subscript {subscript!r} does not fit {ndim} axes.")
    return [*before, *range(-hidden, 0), *after]


def _einsum(*arguments: Any) -> Array:
    *operands, subscripts, path, dtype, casting = arguments
    if dtype is not None:
        operands = [cast_safely(x, dtype, casting) for x in operands]
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(operands):
        raise located(
            ValueError, f"einsum: {subscripts!r} does not describe {len(operands)} operand(s)."
        )
    terms = [
        (with_weakness(x, False), _labels(subscript, x.ndim))
        for x, subscript in zip(operands, inputs.split(","))
    ]
    used = [label for _, labels in terms for label in labels]
    hidden = len({label for label in used if isinstance(label, int)})
    if not arrow:
        output = "..." + "".join(
            sorted(x for x in used if isinstance(x, str) and used.count(x) == 1)
        )
    out = _labels(output, len(output.replace("...", "")) + hidden)
    if len(set(out)) < len(out) or not set(out) <= set(used):
        raise located(
            ValueError, f"einsum: each output label of {subscripts!r} must be an input's, once."
        )
    return labelled_product(terms, out, "einsum", path)


def _spelled(sublist: Any) -> str:
    numbers = [operator.index(label) for label in sublist if label is not ...]
    require(all(0 <= n < len(_LETTERS) for n in numbers), "einsum: labels run from 0 to 51.")
    return "".join("..." if label is ... else _LETTERS[label] for label in sublist)


def _subscripts_and_operands(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    require(len(arguments) > 1, "einsum needs subscripts and at least one operand.")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    output = f"->{_spelled(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(_spelled, arguments[1::2])) + output, arguments[:-1:2]


def einsum(
    *operands: Any,
    out: None = None,
    optimize: Any = True,
    dtype: Any = None,
    order: str = "K",
    casting: str = "safe",
) -> Any:
    """Like `np.einsum`. It chooses the order of the products, unless `optimize` is a path."""
    if out is not None or order != "K":
        reject("einsum", out=out)
        check_placement(order)
    subscripts, arrays = _subscripts_and_operands(operands)
    is_path = isinstance(optimize, (list, tuple)) and optimize and optimize[0] == "einsum_path"
    path = frozen(optimize[1:]) if is_path else None
    return apply(_einsum, arrays, (subscripts, path, optional_dtype(dtype), casting))


def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    subscripts, arrays = _subscripts_and_operands(operands)
    stand_ins = [np.broadcast_to(0.0, shape(x)) for x in arrays]
    return np.einsum_path(subscripts, *stand_ins, optimize=optimize)
