"""Raising an error from inside a program, when its values fail a check."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.core.primitive import Primitive
from fgrad.core.staging import build
from fgrad.core.types import BOOL, INT64, array_type
from fgrad.primitives.control import switch_p
from fgrad.primitives.elementwise import convert, elementwise
from fgrad.primitives.indexing import gather

_PROOF = array_type((), BOOL)


def _checked(valid: Any, x: Any, problem: str) -> Any:
    if not valid.all():
        raise located(ValueError, problem)
    return x if valid.shape in ((), x.shape) else np.broadcast_arrays(valid, x)[1]


# (valid, x) -> x, or a ValueError if any element is not valid.
checked = elementwise("checked", _checked, None, lambda dx, *_, problem: dx, may_fail=True)


def _nonnegative(indices: Any, extent: int) -> Any:
    if indices.size and (least := np.minimum.reduce(indices, None)) < 0:
        raise located(IndexError, f"index {least} is out of bounds for size {extent}.")
    return indices


# int64 indices as they are, or an IndexError if one would count from the end.
nonnegative = elementwise("nonnegative", _nonnegative, may_fail=True)


def _raise(*details: Any, error: Callable[..., Exception]) -> NoReturn:
    raise error(*details)


def _first_lane(mapped: Sequence[bool], *details: Array, error: Any) -> Any:
    """Every lane that gets here has failed, or has borrowed the values of one that has."""
    first = filled(array_type((), INT64), 0)
    return raise_p(*[gather(x, first) if m else x for x, m in zip(details, mapped)], error=error)


raise_p = Primitive("raise", lambda *_, error: _PROOF, _raise, batch=_first_lane, may_fail=True)

# (x, proof) -> x. Whatever uses it, or a derivative of it, keeps alive the work behind the proof.
after_p: Primitive = Primitive(
    "after",
    lambda x, proof: x,
    lambda x, proof: x,
    jvp=lambda tangents, out, x, proof: after_p(tangents[0], proof),
    transpose=lambda cotangent, x, proof: [after_p(cotangent, proof), None],
    batch=lambda mapped, x, proof: after_p(x, proof),
    masks="keep",
)


def unless_failed(
    failed: Array, values: Sequence[Array], error: Callable[..., Exception], *details: Array
) -> list[Array]:
    """The values, unless the boolean scalar `failed` is true.

    Then whatever computes them, or any derivative of them, raises `error(*details)`, which gets
    the details as NumPy values. Under `vmap` they are those of the first lane that failed.
    """
    details = (failed, *details)
    types = [x.type.strong for x in details]
    branches = (
        build(lambda *_: [filled(_PROOF, True)], types),
        build(lambda *xs: [raise_p(*xs, error=lambda _, *rest: error(*rest))], types),
    )
    (proof,) = switch_p(convert(failed, INT64), *details, branches=branches)
    return [after_p(x, proof) for x in values]
