"""`Primitive`: an operation that the IR names, with all of its rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from fgrad.core.array import EAGER, Array
from fgrad.core.conversion import as_array, type_of
from fgrad.core.ir import Equation, Program, Var, has_effect, subprograms
from fgrad.core.tracing import STATE, BoundedCache, top_trace
from fgrad.core.types import ArrayType

Rule = Callable[..., Any]

_single_equations: BoundedCache[Program] = BoundedCache()


@dataclass(frozen=True)
class Linear:
    """In a transpose rule, stands for an operand whose cotangent is wanted."""

    type: ArrayType


@dataclass(eq=False, repr=False)
class Primitive:
    """Rules receive an equation's parameters, which are hashable, as keywords.

    Attributes:
        infer: `(*types)`, the output's type.
        numpy: `(*values)`, the output.
        prepare: Instead of `numpy`: `(*types)`, a function of the values alone. It lets a rule
            do its planning once for all calls with those types.
        jvp: `(tangents, out, *operands)`, the output's tangent. None stands for a zero tangent.
        joint_jvp: Instead of `jvp`, where outputs and tangents must be computed together:
            `(operands, tangents)`, giving `(outputs, tangents)`.
        transpose: For linear primitives: `(cotangent, *operands)`, a cotangent or None for each
            operand. The linear operands arrive as `Linear`.
        batch: `(mapped, *operands)`, the output. Mapped operands and all outputs have the batch
            axis first.
        split: For primitives that hold programs: `(equation, unknown)`, its known and its
            unknown equations.
        masks: How a cotangent's mask crosses `transpose`: "keep" passes it along, "move" runs
            the rule on it too, "own" leaves it to the rule, and a number says how many trailing
            axes the primitive mixes. None means that it may mix them all.
        fresh: The NumPy rule's output never shares memory with anything else.
        is_identity: Its outputs are its first operands; it is there only for its derivative.
        may_fail: Some values make it raise or never return, so it is never run on speculation.
        has_effect: It runs each time that the program comes to it, in order with other effects,
            even if its operands are constants or nothing reads its outputs. Bind it directly:
            the cache of operations would run it on constants at once.
    """

    name: str
    infer: Rule
    numpy: Rule = None  # type: ignore[assignment]
    prepare: Rule | None = None
    jvp: Rule | None = None
    joint_jvp: Rule | None = None
    transpose: Rule | None = None
    batch: Rule | None = None
    split: Rule | None = None
    masks: Literal["keep", "move", "own"] | int | None = None
    multiple_outputs: bool = False
    elementwise: bool = False
    fresh: bool = False
    is_identity: bool = False
    may_fail: bool = False
    has_effect: bool = False

    def __post_init__(self) -> None:
        if self.prepare is not None:
            self.numpy = lambda *values, **params: self.specialized(
                [type_of(value) for value in values], params
            )(*values)

    def __call__(self, *operands: Any, **params: Any) -> Any:
        outputs = self.bind([as_array(x) for x in operands], params)
        return outputs if self.multiple_outputs else outputs[0]

    def bind(self, operands: Sequence[Array], params: dict[str, Any]) -> list[Array]:
        trace = top_trace(operands)
        if trace is EAGER and STATE.staging is not EAGER and has_effect(self, params):
            trace = STATE.staging
        return trace.bind(self, operands, params)

    def output_types(self, operands: Sequence[Any], params: dict[str, Any]) -> Sequence[ArrayType]:
        types = self.infer(*[x.type.strong for x in operands], **params)
        return types if self.multiple_outputs else (types,)

    def specialized(self, types: Sequence[ArrayType], params: dict[str, Any]) -> Rule:
        """The NumPy rule as a function of the operands' values alone."""
        if self.prepare is not None:
            return self.prepare(*types, **params)  # type: ignore[no-any-return]
        return partial(self.numpy, **params) if params else self.numpy

    def as_program(self, operands: Sequence[Array], params: dict[str, Any]) -> Program:
        """A program of one equation, which is how the transforms see a lone primitive."""
        key = (self, *params.items(), *[x.type for x in operands])
        program = _single_equations.get(key)
        if program is None:
            inputs = tuple(Var(x.type.strong) for x in operands)
            outputs = tuple(map(Var, self.output_types(operands, params)))
            program = Program(inputs, [Equation(self, inputs, outputs, params)], outputs)
            # Programs and functions may close over data, which a shared cache must not keep.
            if not subprograms(params) and not any(map(callable, params.values())):
                _single_equations.store(key, program)
        return program

    def __repr__(self) -> str:
        return self.name
