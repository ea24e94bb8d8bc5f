"""The options that all of `scipy.linalg` shares."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from fgrad.core.array import Array
from fgrad.numpy.composite import composite
from fgrad.primitives.checks import checked


def scipy_composite(body: Callable[..., Any]) -> Callable[..., Any]:
    """`composite`, which also carries out `check_finite`. The `overwrite_*` options only permit a
    write, and none is ever made, so the body need look at neither."""

    @wraps(body)
    def checking(**given: Any) -> Any:
        if given.get("check_finite"):
            for name, x in given.items():
                if isinstance(x, Array) and x.type.inexact:
                    problem = f"{body.__name__}: `{name}` must not contain infinities or NaN."
                    finite = (abs(x.real) < math.inf) & (abs(x.imag) < math.inf)
                    given[name] = checked(finite, x, problem=problem)
        return body(**given)

    return composite(checking)
