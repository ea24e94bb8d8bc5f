"""`cond`, `switch`, `checkpoint` and `stop_gradient`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array, with_weakness
from fgrad.core.conversion import as_array
from fgrad.core.devices import is_traced
from fgrad.core.errors import located
from fgrad.core.ir import Program
from fgrad.core.staging import build, stage
from fgrad.core.tracing import BoundedCache, call
from fgrad.core.types import BOOL, INT64, ArrayType, common_type
from fgrad.primitives.arithmetic import maximum, minimum
from fgrad.primitives.control import checkpoint_p, switch_p
from fgrad.primitives.elementwise import convert, stop_gradient_p
from fgrad.transforms import branch_rules  # noqa: F401 - gives the primitives their rules
from fgrad.transforms.carrying import branches_carry_cells, call_carries_cells
from fgrad.transforms.loops import conformed, share_captures
from fgrad.transforms.matrices import with_fixed_matrices
from fgrad.transforms.wrapper import (
    Parameters,
    Result,
    Transformed,
    flatten_arrays,
    positions_of,
    with_arguments,
)

Function = Callable[..., Any]
Signature = tuple[tree.Structure, Sequence[ArrayType]]

_ABSENT = object()
_checked_branches: BoundedCache[list[ArrayType]] = BoundedCache(1024)


def _common_types(name: str, signatures: Sequence[Signature]) -> list[ArrayType]:
    structure, first = signatures[0]
    types = list(first)
    for other, found in signatures[1:]:
        if other != structure:
            raise located(TypeError, f"the branches of {name} return {structure} and {other}.")
        for position, type in enumerate(found):
            common = common_type(types[position], type)
            if common is None:
                raise located(
                    TypeError,
                    f"the branches of {name} differ at output{structure.paths()[position]}: "
                    f"{types[position]} and {type}.",
                    "Every branch must return the same shapes and dtypes.",
                )
            types[position] = common
    return types


@branches_carry_cells
def _branch(name: str, index: Array, branches: Sequence[Function], operands: Any) -> Any:
    leaves, structure = flatten_arrays(operands)
    types = [x.type for x in leaves]

    def staged(branch: Function) -> Any:
        return stage(lambda *xs: branch(*structure.unflatten(xs)), types, name)

    if is_traced(index):
        traced = [staged(branch) for branch in branches]
        out_types = _common_types(name, [(each.structure, each.output_types) for each in traced])
        programs, captured = share_captures(traced)
        results = switch_p(
            index, *captured, *leaves, branches=tuple(_returning(p, out_types) for p in programs)
        )
        return traced[0].structure.unflatten(map(conformed, results, out_types))

    taken = int(index)
    outputs, out_structure = flatten_arrays(branches[taken](*structure.unflatten(leaves)))
    signatures: list[Signature] = [(out_structure, [x.type for x in outputs])]
    # The other branches are traced only to check their types, once for each place in the code.
    # A Python scalar takes its dtype from them, and so from what they close over on this call.
    key = (*[getattr(b, "__code__", None) or id(b) for b in branches], *types, *signatures[0][1])
    known = _checked_branches.get(key)
    if known is None or any(x.type.weak for x in outputs):
        for other in (*branches[:taken], *branches[taken + 1 :]):
            try:
                traced_other = staged(other)
            except Exception:  # It may need values, or hold only when it is chosen.
                continue
            signatures.append((traced_other.structure, traced_other.output_types))
        known = _checked_branches.store(key, _common_types(name, signatures))
    return out_structure.unflatten(map(conformed, outputs, known))


def _returning(program: Program, types: Sequence[ArrayType]) -> Program:
    if all(given.dtype == wanted.dtype for given, wanted in zip(program.output_types, types)):
        return program
    return build(lambda *xs: list(map(conformed, call(program, xs), types)), program.input_types)


def _all_operands(operands: tuple[Any, ...], operand: Any) -> tuple[Any, ...]:
    """JAX's older spelling passes the one operand by name."""
    if operands and operand is not _ABSENT:
        raise located(TypeError, "pass operands by position or as `operand`, not both.")
    return operands if operand is _ABSENT else (operand,)


def cond(
    pred: Any, true_fun: Function, false_fun: Function, *operands: Any, operand: Any = _ABSENT
) -> Any:
    """Return `true_fun(*operands)` if the scalar `pred` is true, or else `false_fun(*operands)`."""
    pred, operands = as_array(pred), _all_operands(operands, operand)
    if pred.shape:
        problem = f"cond needs a scalar predicate, not {pred.type}."
        raise located(TypeError, problem, "To choose element by element, use where.")
    return _branch("cond", convert(convert(pred, BOOL), INT64), [false_fun, true_fun], operands)


def switch(index: Any, branches: Sequence[Function], *operands: Any, operand: Any = _ABSENT) -> Any:
    """Return `branches[index](*operands)`. As in JAX, the index is clamped to the branches."""
    index, operands = as_array(index), _all_operands(operands, operand)
    if index.shape or index.dtype.kind not in "iu" or not branches:
        raise located(
            TypeError, f"switch needs an integer scalar and some branches, got {index.type}."
        )
    if len(branches) == 1:
        return branches[0](*operands)
    if index.dtype == np.uint64:  # Its large values would turn negative.
        index = minimum(index, len(branches) - 1)
    clamped = minimum(maximum(convert(index, INT64), 0), len(branches) - 1)
    return _branch("switch", clamped, branches, operands)


@call_carries_cells
def _checkpoint(fun: Function, args: Any, kwargs: Any, static_argnums: Any) -> Any:
    positions = positions_of(static_argnums, len(args), "static_argnums")
    leaves, structure = flatten_arrays(
        with_fixed_matrices((with_arguments(args, positions, [None] * len(args)), kwargs))
    )

    def flat(*arrays: Array) -> Any:
        dynamic, keywords = structure.unflatten(arrays)
        return fun(*with_arguments(dynamic, positions, [args[p] for p in positions]), **keywords)

    staged = stage(flat, [x.type for x in leaves], "checkpoint")
    results = checkpoint_p(*staged.captured, *leaves, body=staged.program)
    return staged.structure.unflatten(map(conformed, results, staged.output_types))


def checkpoint(
    fun: Callable[Parameters, Result],
    *,
    prevent_cse: bool = True,
    static_argnums: int | Sequence[int] = (),
) -> Callable[Parameters, Result]:
    """Make reverse mode recompute `fun`'s intermediate values rather than keep them.

    `fun` is traced, so Python may branch only on the arguments in `static_argnums`.
    `prevent_cse`, a hint to JAX's compiler, changes nothing.
    """
    return Transformed(_checkpoint, fun, static_argnums)


def stop_gradient(x: Any) -> Any:
    """The same values, which differentiation treats as constants."""

    def stop(leaf: Any) -> Array:
        array = as_array(leaf)
        return with_weakness(stop_gradient_p(array), array.type.weak)

    return tree.map_leaves(stop, x)
