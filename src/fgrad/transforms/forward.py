"""Forward mode: carry a tangent beside each value."""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.array import Array, DerivativeTracer, Trace
from fgrad.core.conversion import filled
from fgrad.core.devices import GPUS, device_of
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.ir import Atom, Equation, Literal, Program, derivation
from fgrad.core.staging import attribute_to, build
from fgrad.core.stateful import seen_by
from fgrad.core.tracing import call
from fgrad.core.types import ArrayType, common_type
from fgrad.primitives.elementwise import convert
from fgrad.transforms.flags import Flags, chosen, present, spread
from fgrad.transforms.transfers import follow
from fgrad.transforms.wrapper import flatten_arrays


def read(values: dict[Atom, Any], atom: Atom) -> Any:
    return Array(atom.value, atom.type) if isinstance(atom, Literal) else values[atom]


@derivation
def jvp_program(program: Program, nonzero: Flags, force: Flags = ()) -> tuple[Program, Flags]:
    """From `inputs -> outputs` to `(*inputs, *tangents) -> (*outputs, *tangents)`.

    Only tangents that may be nonzero are passed, and the flags that come back say which outputs
    have one. Those flagged in `force` have one in any case.
    """
    out_nonzero: list[bool] = []

    def both(*arguments: Array) -> list[Array]:
        values: dict[Atom, Any] = dict(zip(program.inputs, arguments))
        tangents: dict[Atom, Any] = dict(
            zip(chosen(program.inputs, nonzero), arguments[len(nonzero) :])
        )
        for equation in program.equations:
            attribute_to(equation.source)
            operands = [read(values, atom) for atom in equation.inputs]
            outputs, changes = _apply_rule(
                equation, operands, list(map(tangents.get, equation.inputs))
            )
            values.update(zip(equation.outputs, outputs))
            tangents.update(zip(equation.outputs, changes))
        results = list(map(tangents.get, program.outputs))
        for position in chosen(range(len(force)), force):
            results[position] = or_zeros(results[position], program.output_types[position])
        out_nonzero.extend(present(results))
        return [read(values, atom) for atom in program.outputs] + chosen(results, out_nonzero)

    types = [*program.input_types, *chosen(program.input_types, nonzero)]
    return build(both, types, like=program), tuple(out_nonzero)


def _apply_rule(equation: Equation, operands: list[Array], tangents: list[Any]) -> Any:
    primitive, params = equation.primitive, equation.params
    if not any(present(tangents)) or not any(var.type.inexact for var in equation.outputs):
        return primitive.bind(operands, params), ()
    if primitive.joint_jvp is not None:
        return primitive.joint_jvp(operands, tangents, **params)
    if primitive.jvp is None:
        raise located(NotDifferentiableError, f"{primitive.name} has no derivative rule.")
    outputs = primitive.bind(operands, params)
    if primitive.multiple_outputs:
        return outputs, primitive.jvp(tangents, outputs, *operands, **params)
    return outputs, [primitive.jvp(tangents, outputs[0], *operands, **params)]


def or_zeros(tangent: Array | None, type: ArrayType) -> Array:
    return filled(type, 0) if tangent is None else tangent


def call_jvp(
    program: Program, operands: Sequence[Array], tangents: Sequence[Any]
) -> tuple[list[Array], list[Any]]:
    """A program's outputs and their tangents. None stands for a zero tangent."""
    nonzero = present(tangents)
    derived, out_nonzero = jvp_program(program, nonzero)
    results = call(derived, [*operands, *chosen(tangents, nonzero)])
    return results[: len(out_nonzero)], spread(results[len(out_nonzero) :], out_nonzero)


class ForwardTracer(DerivativeTracer):
    __slots__ = ("tangent",)

    def __init__(self, trace: Trace, value: Array, tangent: Array) -> None:
        self.owner, self.value, self.tangent, self.type = trace, value, tangent, value.type


class ForwardTrace(Trace):
    name = "jvp"

    def pair(self, value: Array, tangent: Array | None) -> Array:
        return (
            value
            if tangent is None or not value.type.inexact
            else ForwardTracer(self, value, tangent)
        )

    def unpair(self, arrays: Sequence[Any]) -> tuple[list[Array], list[Array | None]]:
        values = [x.value if x.owner is self else x for x in arrays]
        return values, [x.tangent if x.owner is self else None for x in arrays]

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        return list(map(self.pair, *call_jvp(program, *self.unpair(operands))))


def matching_leaves(
    given: Any, structure: tree.Structure, types: Sequence[ArrayType], what: str, of: str
) -> list[Array]:
    """The leaves of a tree of tangents or cotangents, checked against the values they go with."""
    leaves, found = flatten_arrays(given)
    if found != structure:
        raise located(
            TypeError, f"the {what} have structure {found}, but the {of} have {structure}."
        )
    for position, (leaf, type) in enumerate(zip(leaves, types)):
        if (
            type.inexact and common_type(leaf.type, type.strong) is None
        ) or leaf.shape != type.shape:
            name = structure.paths()[position]
            problem = f"{what}{name} is {leaf.type}, but {of}{name} is {type}."
            raise located(TypeError, problem, "They must have the same shape and dtype.")
    return [convert(leaf, type.dtype) for leaf, type in zip(leaves, types)]


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise located(
            TypeError, "with has_aux=True, the function must return a pair (output, aux)."
        )
    return result[0], result[1]


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Evaluate `fun(*primals)` and its derivative in the direction `tangents`.

    Returns `(output, tangent)`, followed by `aux` if `has_aux`.
    """
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise located(
            TypeError, "jvp takes tuples of primals and tangents.", "Write jvp(f, (x,), (v,))."
        )
    leaves, structure = flatten_arrays(tuple(primals))
    types = [x.type for x in leaves]
    directions = matching_leaves(tuple(tangents), structure, types, "tangents", "primals")
    for x, direction in zip(leaves, directions):
        if not x.type.inexact and direction.known_value("an integer's tangent").any():
            raise not_inexact("jvp", x.type)
    if GPUS:
        directions = list(map(follow, directions, map(device_of, leaves)))
    with ForwardTrace() as trace:
        result, aux = split_aux(
            fun(*structure.unflatten(map(trace.pair, leaves, directions))), has_aux
        )
        outputs, out_structure = flatten_arrays(result, trace)
        values, changes = trace.unpair(outputs)
    dense = [or_zeros(change, value.type) for change, value in zip(changes, values)]
    dense = list(map(follow, dense, map(device_of, values))) if GPUS else dense
    pair = out_structure.unflatten(values), out_structure.unflatten(dense)
    if not has_aux:
        return pair
    aux = tree.map_leaves(lambda x: seen_by(trace, x), aux)
    return *pair, tree.map_leaves(
        lambda x: x.value if getattr(x, "owner", None) is trace else x, aux
    )


def not_inexact(transform: str, type: ArrayType, name: str = "an argument") -> TypeError:
    return located(
        NotDifferentiableError,
        f"{transform} needs floating-point or complex inputs, but {name} is {type}.",
        "Write 1.0 for 1, or x.astype(float); or leave this argument out with argnums.",
    )
