"""The IR: a program is a list of typed equations, each of which applies one primitive."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, NamedTuple, ParamSpec, TypeVar, final

from fgrad.core.conversion import compact
from fgrad.core.errors import Source
from fgrad.core.threads import cached_property
from fgrad.core.types import ArrayType

if TYPE_CHECKING:
    from fgrad.core.primitive import Primitive

Options = ParamSpec("Options")
Result = TypeVar("Result")
Runner = Callable[..., Sequence[Any]]


@final
class Var:
    """A value that the program computes, assigned once."""

    __slots__ = ("type",)

    def __init__(self, type: ArrayType) -> None:
        self.type = type


@final
class Literal:
    """A constant of any shape."""

    __slots__ = ("type", "value")

    def __init__(self, value: Any, type: ArrayType) -> None:
        self.value, self.type = value, type

    def uniform_value(self) -> Any:
        """The one value that a scalar or a broadcast scalar holds, or else None."""
        values = compact(self.value)
        return values.flat[0] if values.size == 1 else None


Atom = Var | Literal


class Equation(NamedTuple):
    primitive: Primitive
    inputs: tuple[Atom, ...]
    outputs: tuple[Var, ...]
    params: dict[str, Any]
    source: Source | None = None

    @property
    def has_effect(self) -> bool:
        return has_effect(self.primitive, self.params)

    def subprograms(self) -> list[Program]:
        return subprograms(self.params)


def has_effect(primitive: Primitive, params: dict[str, Any]) -> bool:
    return primitive.has_effect or any(program.has_effect for program in subprograms(params))


def subprograms(params: dict[str, Any]) -> list[Program]:
    """The programs among an equation's parameters, such as a loop's body."""
    found = []
    for value in params.values():
        if type(value) is Program:
            found.append(value)
        elif type(value) is tuple and value and type(value[0]) is Program:
            found.extend(value)
    return found


@final
class Program:
    """A pure function from arrays to arrays. Never changed once made.

    `compiler` turns it into a function of NumPy values; without one, the default does. Programs
    derived from it inherit the compiler, which is all that makes `grad(jit(f))` compiled.
    """

    # Set by `fgrad.compiler`: NumPy for small programs, and native kernels for large ones.
    default_compiler: ClassVar[Callable[[Program], Runner]]
    # A pullback's operands may be on several devices, where a user's would be a mistake.
    is_pullback = False

    def __init__(
        self,
        inputs: Iterable[Var],
        equations: Iterable[Equation],
        outputs: Iterable[Atom],
        compiler: Callable[[Program], Runner] | None = None,
    ) -> None:
        self.inputs, self.equations, self.outputs = tuple(inputs), tuple(equations), tuple(outputs)
        self.compiler = compiler
        self.input_types = tuple([var.type for var in self.inputs])
        self.output_types = tuple([atom.type for atom in self.outputs])
        self.derived: dict[Any, Any] = {}

    def replace(self, **changes: Any) -> Program:
        fields = {"inputs": self.inputs, "equations": self.equations, "outputs": self.outputs}
        return Program(**{**fields, "compiler": self.compiler, **changes})

    @cached_property
    def run(self) -> Runner:
        """The program as a function of NumPy values."""
        return (self.compiler or Program.default_compiler)(self)

    @cached_property
    def has_effect(self) -> bool:
        return any(equation.has_effect for equation in self.equations)

    def walk(self) -> Iterator[Equation]:
        """Every equation, those of nested programs included."""
        for equation in self.equations:
            yield equation
            for program in equation.subprograms():
                yield from program.walk()

    def __repr__(self) -> str:
        return "\n".join(_Printer().program(self, "program"))


def derivation(
    function: Callable[Concatenate[Program, Options], Result],
) -> Callable[Concatenate[Program, Options], Result]:
    """Remember a function's results on the program itself, so that they are freed with it."""

    @wraps(function)
    def remembered(program: Program, /, *options: Any) -> Any:
        key = (function, options)
        found = program.derived.get(key)
        if found is None:
            found = program.derived[key] = function(program, *options)  # type: ignore[call-arg]
        return found

    return remembered  # type: ignore[return-value]


def live_equations(equations: Sequence[Equation], outputs: Iterable[Atom]) -> list[Equation]:
    """The equations that an output or an effect depends on."""
    live = set(outputs)
    kept = []
    for equation in reversed(equations):
        if not live.isdisjoint(equation.outputs) or equation.has_effect:
            live.update(equation.inputs)
            kept.append(equation)
    return kept[::-1]


def drop_dead_code(program: Program) -> Program:
    return program.replace(equations=live_equations(program.equations, program.outputs))


def dependents(equations: Iterable[Equation], sources: Iterable[Atom]) -> set[Atom]:
    """The sources, and every value computed from one of them."""
    found = set(sources)
    for equation in equations:
        if not found.isdisjoint(equation.inputs):
            found.update(equation.outputs)
    return found


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Var, str] = {}
        self.numbers = itertools.count()

    def define(self, variables: Iterable[Var]) -> str:
        declared = []
        for var in variables:
            lap, letter = divmod(next(self.numbers), 26)
            self.names[var] = f"{chr(ord('a') + letter)}{lap or ''}"
            declared.append(f"{self.names[var]}: {var.type}")
        return ", ".join(declared)

    def atom(self, atom: Atom) -> str:
        if isinstance(atom, Var):
            return self.names[atom]
        value = atom.uniform_value()
        return f"<{atom.type}>" if value is None else str(value)

    def program(self, program: Program, title: str) -> list[str]:
        lines = [f"{title}({self.define(program.inputs)}):"]
        for equation in program.equations:
            arguments = [self.atom(atom) for atom in equation.inputs]
            nested = []
            for name, value in equation.params.items():
                programs = subprograms({name: value})
                nested += [f"    {line}" for p in programs for line in self.program(p, name)]
                if not programs and not callable(value):
                    arguments.append(f"{name}={value}")
            call = f"{equation.primitive.name}({', '.join(arguments)})"
            lines += [f"  {self.define(equation.outputs)} = {call}", *nested]
        return [*lines, f"  return {', '.join(map(self.atom, program.outputs))}"]
