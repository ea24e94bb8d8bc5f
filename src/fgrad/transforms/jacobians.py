"""Whole Jacobians and Hessians, by mapping a derivative over a basis."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.conversion import borrow
from fgrad.core.errors import located
from fgrad.primitives.shapes import move_axis, reshape, slice_axis
from fgrad.transforms.batching import BatchTrace, BatchTracer
from fgrad.transforms.forward import jvp
from fgrad.transforms.reverse import Recording, check_holomorphic, chosen_arguments
from fgrad.transforms.wrapper import Parameters, Transformed, flatten_arrays

Function = Callable[..., Any]


def _over_basis(linear: Function, leaves: Sequence[Array]) -> tuple[list[Array], tree.Structure]:
    """Map a linear function over the identity matrix of all the leaves' elements.

    Unlike under `vmap`, the point of linearization stays known, so loops and custom rules still
    run as Python.
    """
    total = sum(x.size for x in leaves)
    starts = itertools.accumulate((x.size for x in leaves), initial=0)
    with BatchTrace(total) as trace:
        basis = [
            BatchTracer(
                trace, borrow(np.eye(total, x.size, -start, x.dtype).reshape(total, *x.shape))
            )
            for x, start in zip(leaves, starts)
        ]
        outputs, structure = flatten_arrays(linear(basis))
    return list(map(trace.whole, outputs)), structure


def _blocks(x: Array, axis: int, leaves: Sequence[Array]) -> list[Array]:
    """Cut the basis axis into one block for each leaf, shaped like that leaf."""
    starts = itertools.accumulate((leaf.size for leaf in leaves), initial=0)
    return [
        reshape(
            slice_axis(x, axis, start, leaf.size),
            (*x.shape[:axis], *leaf.shape, *x.shape[axis + 1 :]),
        )
        for leaf, start in zip(leaves, starts)
    ]


def _require_real(transform: str, what: str, arrays: Sequence[Array]) -> None:
    if any(x.dtype.kind == "c" for x in arrays):
        problem = f"{transform} needs real {what}, unless holomorphic=True."
        raise located(TypeError, problem, "For other complex functions, use jvp or vjp.")


def _assemble(rows: Any, outer: tree.Structure, inner: tree.Structure, argnums: Any) -> Any:
    by_argument = [inner.unflatten(row) for row in rows]
    return outer.unflatten(
        by_argument if isinstance(argnums, Sequence) else [r[0] for r in by_argument]
    )


def _jacfwd(
    fun: Function, args: Any, kwargs: Any, argnums: Any, has_aux: bool, holomorphic: bool
) -> Any:
    partial, leaves, structure = chosen_arguments("jacfwd", fun, args, kwargs, argnums)
    if not holomorphic:
        _require_real("jacfwd", "inputs", leaves)
    aux = []

    def column(directions: Sequence[Array]) -> Any:
        primals, tangents = structure.unflatten(leaves), structure.unflatten(directions)
        _, tangent, *extra = jvp(partial, primals, tangents, has_aux)
        aux.extend(extra)
        return tangent

    columns, out_structure = _over_basis(column, leaves)
    check_holomorphic("jacfwd", holomorphic, leaves, columns)
    rows = [_blocks(move_axis(x, 0, x.ndim - 1), x.ndim - 1, leaves) for x in columns]
    jacobian = _assemble(rows, out_structure, structure, argnums)
    return (jacobian, *aux) if has_aux else jacobian


def _jacrev(
    fun: Function, args: Any, kwargs: Any, argnums: Any, has_aux: bool, holomorphic: bool
) -> Any:
    partial, leaves, structure = chosen_arguments("jacrev", fun, args, kwargs, argnums)
    recording = Recording(partial, leaves, structure, has_aux)
    check_holomorphic("jacrev", holomorphic, leaves, recording.outputs)
    if not holomorphic:
        _require_real("jacrev", "outputs", recording.outputs)
    stacked = _over_basis(recording.pull, recording.outputs)[0]
    rows = zip(*[_blocks(x, 0, recording.outputs) for x in stacked])
    jacobian = _assemble(rows, recording.out_structure, structure, argnums)
    return (jacobian, *recording.aux) if has_aux else jacobian


def jacfwd(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[Parameters, Any]:
    """The Jacobian by forward mode, which suits few inputs. The output's axes come first."""
    return Transformed(_jacfwd, fun, argnums, has_aux, holomorphic)


def jacrev(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[Parameters, Any]:
    """The Jacobian by reverse mode, which suits few outputs. The output's axes come first."""
    return Transformed(_jacrev, fun, argnums, has_aux, holomorphic)


def hessian(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[Parameters, Any]:
    """The matrix of second derivatives, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
