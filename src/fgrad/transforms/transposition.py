"""Transposing a linear program, which turns forward mode's rules into reverse mode's."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any

from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.ir import Atom, Equation, Program, dependents, derivation
from fgrad.core.primitive import Linear
from fgrad.core.staging import attribute_to, build
from fgrad.core.tracing import call
from fgrad.core.types import BOOL, ArrayType
from fgrad.primitives.arithmetic import not_linear
from fgrad.primitives.elementwise import Masked, add_cotangents, unmasked
from fgrad.primitives.shapes import broadcast, expand, reduce_sum
from fgrad.transforms.flags import Flags, chosen
from fgrad.transforms.forward import read


class Form(IntEnum):
    """How a cotangent crosses a program's boundary. Each form can express those before it."""

    ZERO = 0  # As nothing.
    PLAIN = 1  # As one array.
    APPLIED = 2  # As a value and its mask, already applied.
    MASKED = 3  # As a value and its mask.


Forms = tuple[Form, ...]


def form_of(cotangent: Any) -> Form:
    if isinstance(cotangent, Masked):
        return Form.APPLIED if cotangent.applied else Form.MASKED
    return Form.ZERO if cotangent is None else Form.PLAIN


def packed_types(types: Iterable[ArrayType], forms: Iterable[Form]) -> list[ArrayType]:
    return [t for type, form in zip(types, forms) for t in (type, type.with_dtype(BOOL))[:form]]


def pack(cotangents: Iterable[Any], types: Iterable[ArrayType], forms: Iterable[Form]) -> list[Any]:
    """Cotangents as a flat list of arrays, in the given forms."""
    flat = []
    for cotangent, type, form in zip(cotangents, types, forms):
        if isinstance(cotangent, Masked):
            flat += [cotangent.value, cotangent.mask]
        elif form:
            flat.append(filled(type, 0) if cotangent is None else cotangent)
            if form > Form.PLAIN:
                flat.append(filled(type.with_dtype(BOOL), cotangent is not None))
    return flat


def unpack(flat: Iterable[Any], forms: Iterable[Form]) -> list[Any]:
    arrays = iter(flat)
    return [
        Masked(next(arrays), next(arrays), form is Form.APPLIED)
        if form > Form.PLAIN
        else (next(arrays) if form else None)
        for form in forms
    ]


@derivation
def transpose_program(
    program: Program, linear: Flags, forms: Forms, force: Forms = ()
) -> tuple[Program, Forms]:
    """`(*other inputs, *output cotangents) -> cotangents of the linear inputs`, and their forms.

    Cotangents are packed. `force` gives the least form that each result may take.
    """
    others, sources = chosen(program.inputs, linear, False), chosen(program.inputs, linear)
    is_linear = dependents(program.equations, sources)
    out_forms: list[Form] = []

    def backward(*arguments: Array) -> list[Array]:
        values: dict[Atom, Any] = dict(zip(others, arguments))
        values.update({atom: Linear(atom.type) for atom in is_linear})
        steps = []
        for equation in program.equations:
            attribute_to(equation.source and equation.source._replace(backward=True))
            operands = [read(values, atom) for atom in equation.inputs]
            if is_linear.isdisjoint(equation.inputs):
                values.update(
                    zip(equation.outputs, equation.primitive.bind(operands, equation.params))
                )
            else:
                steps.append((equation, operands))
        cotangents: dict[Atom, Any] = {}

        def credit(atoms: Iterable[Atom], shares: Iterable[Any]) -> None:
            for atom, share in zip(atoms, shares):
                if atom in is_linear:
                    cotangents[atom] = add_cotangents(cotangents.get(atom), share)

        credit(program.outputs, unpack(arguments[len(others) :], forms))
        for equation, operands in reversed(steps):
            attribute_to(equation.source and equation.source._replace(backward=True))
            arrived = [cotangents.pop(var, None) for var in equation.outputs]
            if any(cotangent is not None for cotangent in arrived):
                credit(equation.inputs, _transpose_equation(equation, operands, arrived))
        results = list(map(cotangents.get, sources))
        least = force or [Form.ZERO] * len(results)
        out_forms.extend(max(form_of(result), form) for result, form in zip(results, least))
        return pack(results, [var.type for var in sources], out_forms)

    types = [var.type for var in others] + packed_types(program.output_types, forms)
    transposed = build(backward, types, like=program)
    transposed.is_pullback = True
    return transposed, tuple(out_forms)


def call_transposed(
    program: Program, operands: Sequence[Any], cotangents: Sequence[Any]
) -> list[Any]:
    """The cotangents of the `Linear` operands."""
    linear, forms = linear_flags(operands), tuple(map(form_of, cotangents))
    transposed, out_forms = transpose_program(program, linear, forms)
    arguments = chosen(operands, linear, False) + pack(cotangents, program.output_types, forms)
    return unpack(call(transposed, arguments), out_forms)


def linear_flags(operands: Sequence[Any]) -> Flags:
    return tuple([isinstance(x, Linear) for x in operands])


def _transpose_equation(
    equation: Equation, operands: list[Any], arrived: list[Any]
) -> Sequence[Any]:
    """Apply a transpose rule, and carry the cotangents' masks across it."""
    primitive, masks = equation.primitive, equation.primitive.masks
    rule = primitive.transpose
    if rule is None:
        raise not_linear(primitive.name)

    def run(cotangents: list[Any], operands: list[Any]) -> list[Any]:
        given = cotangents if primitive.multiple_outputs else cotangents[0]
        shares = rule(given, *operands, **equation.params)
        return [share if isinstance(x, Linear) else None for share, x in zip(shares, operands)]

    counted = [cotangent for cotangent in arrived if cotangent is not None]
    if masks == "own" or not any(isinstance(cotangent, Masked) for cotangent in counted):
        return run(arrived, operands)
    if masks == "keep":
        shares = run([arrived[0].value], operands)
        return [None if share is None else Masked(share, arrived[0].mask) for share in shares]
    shares = run(list(map(unmasked, arrived)), operands)
    if masks == "move":
        as_masks = [
            Linear(x.type.with_dtype(BOOL)) if isinstance(x, Linear) else x for x in operands
        ]
        moved = run([arrived[0].mask], as_masks)
        return [
            None if s is None else Masked(s, mask, applied=True) for s, mask in zip(shares, moved)
        ]
    if not all(isinstance(cotangent, Masked) for cotangent in counted):
        return shares
    mixed = [c.mask.ndim if masks is None else masks for c in counted]
    anys = [reduce_sum(c.mask, range(c.mask.ndim - n, c.mask.ndim)) for c, n in zip(counted, mixed)]
    reached = anys[0] if len(anys) == 1 else sum(anys[1:], anys[0])
    return [None if share is None else Masked(share, _widened(reached, share)) for share in shares]


def _widened(mask: Array, like: Array) -> Array:
    if not mask.ndim:
        return broadcast(mask, like.shape)
    return expand(mask, range(mask.ndim, like.ndim), like.shape)
