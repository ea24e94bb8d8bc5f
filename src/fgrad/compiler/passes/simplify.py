"""Inlining, constant folding, common subexpressions, exact rewrites and dead code, in one sweep."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fgrad.compiler.passes.loop_motion import move_out_of_loop, prune
from fgrad.compiler.passes.rewrites import REWRITES
from fgrad.compiler.passes.sparse_products import expand_sparse_product
from fgrad.core.conversion import compact, filled
from fgrad.core.errors import Source
from fgrad.core.ir import Atom, Equation, Literal, Program, Var
from fgrad.core.primitive import Primitive
from fgrad.primitives.control import custom_p, rederived_p, scan_p, switch_p, transposed_p, while_p
from fgrad.primitives.sparse import sparse_product_p
from fgrad.primitives.sweeps import sweeps_p

_REWRITES = {**REWRITES, sparse_product_p: expand_sparse_product}
# Larger results are cheaper to compute when needed than to keep.
_MOST_FOLDED_ELEMENTS = 1024


def simplify(program: Program, constants: Sequence[Atom] = ()) -> Program:
    """`constants` are the outer atoms of the first inputs; literals among them are folded in."""
    sweep = _Sweep()
    known = [
        atom if isinstance(atom, Literal) else var for atom, var in zip(constants, program.inputs)
    ]
    outputs = sweep.inline(program, [*known, *program.inputs[len(known) :]], None)
    return prune(Program(program.inputs, sweep.equations, outputs))


class _Sweep:
    def __init__(self) -> None:
        self.equations: list[Equation] = []
        self.producers: dict[Atom, Equation] = {}
        self.seen: dict[Hashable, Sequence[Atom]] = {}
        self.literals: dict[Hashable, Literal] = {}

    def inline(
        self, program: Program, operands: Sequence[Atom], source: Source | None
    ) -> list[Atom]:
        renamed: dict[Atom, Atom] = dict(zip(program.inputs, operands))

        def read(atom: Atom) -> Atom:
            atom = renamed.get(atom, atom)
            return self.shared(atom) if isinstance(atom, Literal) else atom

        for equation in program.equations:
            inputs = tuple(map(read, equation.inputs))
            moved = equation._replace(inputs=inputs, source=equation.source or source)
            renamed.update(zip(equation.outputs, self.add(moved)))
        return list(map(read, program.outputs))

    def shared(self, literal: Literal) -> Literal:
        """One object for equal constants, so that equal equations look equal."""
        values = compact(literal.value)
        if values.size <= _MOST_FOLDED_ELEMENTS:
            content: Hashable = values.tobytes()
        else:
            content = values.__array_interface__["data"], values.strides
        return self.literals.setdefault((literal.type, values.shape, content), literal)

    def apply(self, primitive: Primitive, *inputs: Atom, **params: Any) -> Atom:
        inputs = tuple(self.shared(x) if isinstance(x, Literal) else x for x in inputs)
        outputs = tuple(map(Var, primitive.output_types(inputs, params)))
        return self.add(Equation(primitive, inputs, outputs, params))[0]

    def add(self, equation: Equation) -> Sequence[Atom]:
        primitive, inputs, params = equation.primitive, equation.inputs, equation.params
        if primitive.is_identity:
            return inputs[: len(equation.outputs)]
        if primitive in (custom_p, rederived_p):
            return self.inline(params["body"], inputs, equation.source)
        if primitive is transposed_p:
            return self.inline(params["forward"](), inputs, equation.source)
        if primitive is switch_p and isinstance(inputs[0], Literal):
            return self.inline(params["branches"][inputs[0].value], inputs[1:], equation.source)
        if equation.subprograms():
            return self.add_nested(equation)
        if primitive.has_effect:
            return self.append(equation)
        key = (primitive, inputs, *params.items())
        if key not in self.seen:
            rule = _REWRITES.get(primitive)
            better = _folded(equation) or (rule and rule(self, *inputs, **params))
            self.seen[key] = [better] if better else self.append(equation)
        return self.seen[key]

    def add_nested(self, equation: Equation) -> Sequence[Atom]:
        params, inputs = dict(equation.params), equation.inputs
        if equation.primitive is switch_p:
            params["branches"] = tuple(
                simplify(branch, inputs[1:]) for branch in params["branches"]
            )
        for name in params.keys() & {"test", "body"}:
            params[name] = simplify(params[name], inputs[: params.get("constants", len(inputs))])
        equation = equation._replace(params=params)
        if equation.primitive not in (scan_p, while_p, sweeps_p):
            return self.append(equation)
        return move_out_of_loop(equation, self)

    def append(self, equation: Equation) -> Sequence[Atom]:
        equation = equation._replace(outputs=tuple([Var(var.type) for var in equation.outputs]))
        self.equations.append(equation)
        self.producers.update(dict.fromkeys(equation.outputs, equation))
        return equation.outputs


def _folded(equation: Equation) -> Literal | None:
    primitive, literals = equation.primitive, [x for x in equation.inputs if isinstance(x, Literal)]
    if len(literals) < len(equation.inputs) or primitive.multiple_outputs or primitive.may_fail:
        return None
    type, uniform = equation.outputs[0].type, [literal.uniform_value() for literal in literals]
    with np.errstate(all="ignore"):
        try:
            if primitive.elementwise and all(value is not None for value in uniform):
                return Literal(
                    filled(type, primitive.numpy(*uniform, **equation.params)).value, type
                )
            if type.size <= _MOST_FOLDED_ELEMENTS or primitive.name in ("broadcast", "transpose"):
                return Literal(
                    primitive.numpy(*[x.value for x in literals], **equation.params), type
                )
        except ValueError:  # Such as a negative integer power: it is an error only if it runs.
            pass
    return None
