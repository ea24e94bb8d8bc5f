"""Staging: recording what a Python function does as a `Program`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fgrad.core import tree
from fgrad.core.array import Array, Trace, Tracer
from fgrad.core.conversion import as_array
from fgrad.core.devices import CPU, GPUS, device_of
from fgrad.core.errors import Source, user_source, within
from fgrad.core.ir import Atom, Equation, Literal, Program, Var, live_equations
from fgrad.core.primitive import Primitive
from fgrad.core.stateful import seen_by
from fgrad.core.tracing import STATE, abstract_values
from fgrad.core.types import ArrayType


class StagedTracer(Tracer):
    """A value of the program being recorded. `value` is its atom."""

    __slots__ = ()
    owner: StagingTrace

    def __init__(self, trace: StagingTrace, atom: Atom, type: ArrayType) -> None:
        self.owner, self.value, self.type = trace, atom, type

    def why_unknown(self) -> str:
        needed = live_equations(self.owner.equations, [self.value])
        read = {self.value, *(atom for equation in needed for atom in equation.inputs)}
        pairs = zip(self.owner.inputs, self.owner.input_names())
        names = ", ".join([f"`{name}`" for var, name in pairs if var in read][:4])
        origin = f"the argument {names}" if names else "a traced input"
        return f"It depends on {origin}, which has no value until the program runs."


class StagingTrace(Trace):
    """Records equations. Tracers of other traces that it meets become extra inputs."""

    def __init__(self, name: str, input_names: Callable[[], Sequence[str]] = tuple) -> None:
        super().__init__()
        self.name, self.input_names = name, input_names
        self.inputs: list[Var] = []
        self.equations: list[Equation] = []
        self.captured: dict[int, tuple[Array, Var]] = {}
        self.locate: Callable[[], Source | None] = user_source
        self.devices: dict[Atom, str] = {}  # Of the values that are on a GPU.
        self.placed = 0  # How many equations have their outputs there.

    def device_of(self, atom: Atom) -> str:
        """A value is on a GPU if it is computed from one that is, or was moved there."""
        devices = self.devices
        for equation in self.equations[self.placed :]:
            found = [devices[x] for x in equation.inputs if x in devices]
            found = [equation.params["to"]] if equation.primitive.name == "transfer" else found
            if found and found[0] != CPU:
                devices.update(dict.fromkeys(equation.outputs, found[0]))
        self.placed = len(self.equations)
        return devices.get(atom, CPU)

    def place_like(self, atom: Atom, x: Any) -> None:
        if GPUS and (device := device_of(x)) != CPU:
            self.devices[atom] = device

    def new_input(self, type: ArrayType) -> StagedTracer:
        self.inputs.append(Var(type.strong))
        return StagedTracer(self, self.inputs[-1], type)

    def atom(self, x: Array) -> Atom:
        if x.owner is self:
            atom: Atom = x.value
            return atom
        if not isinstance(x, Tracer):
            return Literal(x.value, x.type.strong)
        if id(x) not in self.captured:
            self.captured[id(x)] = x, Var(x.type.strong)
            self.place_like(self.captured[id(x)][1], x)
        return self.captured[id(x)][1]

    def lift(self, x: Array) -> Array:
        """Make a constant part of the program, so that work on it is recorded, not done now."""
        return x if isinstance(x, Tracer) else StagedTracer(self, self.atom(x), x.type)

    def bind(self, primitive: Primitive, operands: Sequence[Any], params: Any) -> list[Array]:
        outputs = tuple(map(Var, primitive.output_types(operands, params)))
        inputs = tuple(map(self.atom, operands))
        self.equations.append(Equation(primitive, inputs, outputs, params, self.locate()))
        return [StagedTracer(self, var, var.type) for var in outputs]

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        atoms = inline(program, list(map(self.atom, operands)), self.equations, self.locate())
        return [StagedTracer(self, atom, atom.type) for atom in atoms]

    def finish(self, outputs: Sequence[Array]) -> tuple[Program, list[Array]]:
        """The program, and the captured values that it takes before its declared inputs."""
        atoms = list(map(self.atom, outputs))
        captured = self.captured.values()
        inputs = [var for _, var in captured] + self.inputs
        program = Program(inputs, live_equations(self.equations, atoms), atoms)
        return program, [x for x, _ in captured]


def inline(
    program: Program, atoms: Sequence[Atom], equations: list[Equation], source: Source | None
) -> list[Atom]:
    """Append a copy of a program's equations, applied to `atoms`, and return its outputs."""
    renamed: dict[Atom, Atom] = dict(zip(program.inputs, atoms, strict=True))
    for primitive, inputs, outputs, params, own_source in program.equations:
        fresh = tuple([Var(var.type) for var in outputs])
        inputs = tuple([renamed.get(atom, atom) for atom in inputs])
        equations.append(Equation(primitive, inputs, fresh, params, within(own_source, source)))
        renamed.update(zip(outputs, fresh))
    return [renamed.get(atom, atom) for atom in program.outputs]


class Staged(NamedTuple):
    program: Program
    captured: list[Array]  # Traced values that the function closed over: the first inputs.
    structure: tree.Structure  # Of the function's result.
    output_types: list[ArrayType]  # With their weakness.


def stage(
    function: Callable[..., Any],
    types: Sequence[ArrayType],
    name: str,
    input_names: Callable[[], Sequence[str]] = tuple,
) -> Staged:
    """Trace a user's function of arrays, which may return any tree and close over anything."""
    with StagingTrace(name, input_names) as trace, abstract_values(trace):
        leaves, structure = tree.flatten(function(*map(trace.new_input, types)))
        outputs = [as_array(seen_by(trace, leaf)) for leaf in leaves]
        return Staged(*trace.finish(outputs), structure, [x.type for x in outputs])


def attribute_to(source: Source | None) -> None:
    """Within `build`: what is recorded from now on derives from an equation with this source."""
    assert isinstance(STATE.staging, StagingTrace)
    STATE.staging.locate = lambda: source


def build(
    function: Callable[..., Sequence[Array]],
    types: Sequence[ArrayType],
    like: Program | None = None,
) -> Program:
    """Trace one of fgrad's own closed functions. The result inherits the compiler of `like`.

    Such programs are cached and shared, so they do not record the line that first needed them.
    """
    with StagingTrace("fgrad") as trace, abstract_values(trace):
        trace.locate = lambda: None
        program, captured = trace.finish(function(*map(trace.new_input, types)))
    assert not captured, "a traced value was passed where a constant is needed"
    return program.replace(compiler=like.compiler) if like and like.compiler else program
