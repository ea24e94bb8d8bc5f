"""Programs: lists of operators that read and write variables by name. Also which mode is on."""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fgrad.compat import graph
from fgrad.compat.fluid import unique_name
from fgrad.compat.fluid._refusals import unsupported
from fgrad.compat.fluid._static import Parameter, StaticVariable
from fgrad.compat.fluid._variable import Variable
from fgrad.core.errors import Source, located, user_source
from fgrad.random import key

__all__ = ["Block", "Operator", "Parameter", "Program", "Variable", "in_dygraph_mode"]


class Role(enum.Enum):
    FORWARD = enum.auto()
    BACKWARD = enum.auto()  # It gives gradients, and has no function.
    TRAINING = enum.auto()  # Schedules, clipping and updates.


@dataclass(frozen=True, eq=False)
class Operator:
    """`outputs = function(*inputs, *attributes)`.

    An input is a variable's name, a node that gives random keys, or a constant.
    """

    type: str
    function: Callable[..., Any] | None
    inputs: tuple[Any, ...]
    attributes: tuple[Any, ...]
    outputs: tuple[str, ...]
    role: Role = Role.FORWARD
    for_test: Operator | None = None  # What takes its place in a clone for testing.
    source: Source | None = None  # The user's line that added it.

    @property
    def input_arg_names(self) -> list[str]:
        return [name for name in self.inputs if isinstance(name, str)]

    @property
    def output_arg_names(self) -> list[str]:
        return list(self.outputs)

    def __repr__(self) -> str:
        return f"{', '.join(self.outputs)} = {self.type}({', '.join(self.input_arg_names)})"


class Block:
    """A program's variables, by name, and its operators in order."""

    idx = 0

    def __init__(self, program: Program) -> None:
        self.program = program
        self.vars: dict[str, StaticVariable] = {}
        self.ops: list[Operator] = []

    def create_var(
        self, name: str | None = None, shape: Any = None, dtype: Any = None,
        lod_level: int | None = None, type: Any = None, persistable: bool | None = None,
        stop_gradient: bool | None = None, error_clip: Any = None, *,
        kind: Callable[..., StaticVariable] = StaticVariable,
    ) -> Any:  # fmt: skip
        """Declare a variable. A name that is in use means the same variable."""
        unsupported("create_var", error_clip=error_clip)
        name = unique_name.generate("_generated_var") if name is None else name
        if not isinstance(name, str):
            raise located(TypeError, f"a variable's name is a string, not {name!r}.")
        variable = self.vars[name] if name in self.vars else kind(self, name)
        variable.declare(shape, dtype, lod_level=lod_level, type=type, persistable=persistable)
        if stop_gradient is not None:
            variable.stop_gradient = stop_gradient
        self.vars[name] = variable
        self.program.changed()
        return variable

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> StaticVariable:
        if name not in self.vars:
            raise located(ValueError, f"var {name} not in this block.")
        return self.vars[name]

    def all_parameters(self) -> list[Parameter]:
        return [each for each in self.vars.values() if isinstance(each, Parameter)]

    def adopt(self, variable: StaticVariable) -> StaticVariable:
        """Declare a copy of another block's variable."""
        twin = self.vars[variable.name] = copy.copy(variable)
        twin.block, twin._fields = self, dict(variable._fields)
        return twin

    def add(self, operator: Operator) -> None:
        self.ops.append(replace(operator, source=user_source()))
        self.program.changed()


class Program:
    """One block of operators. Programs share a persistable variable by using the same name."""

    num_blocks = 1

    def __init__(self) -> None:
        self.blocks = [Block(self)]
        self.role = Role.FORWARD  # Of the operators that are added now.
        self.plans: dict[Any, Any] = {}
        self.random_seed = 0

    def changed(self) -> None:
        self.plans.clear()

    @property
    def random_seed(self) -> int:
        """Unless it is 0, what is built from now on draws the same numbers in each process."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        if not isinstance(seed, (int, np.integer)):
            raise located(ValueError, f"a random seed is an integer, not {seed!r}.")
        self._seed = seed
        self._seeds = np.random.default_rng(abs(seed) or None)

    def random_key(self, is_initial: bool = False) -> Any:
        """An operand that gives a key. With a seed, initial values are the same in every run."""
        # Each of the two default programs has its own stream, even with the same seed.
        drawn = int(self._seeds.integers(2**62)) * 2 + is_initial
        if in_dygraph_mode() or (is_initial and self._seed):
            return key(drawn)
        return graph.random_key([drawn] if self._seed else None)

    def global_block(self) -> Block:
        return self.blocks[0]

    current_block = global_block

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def list_vars(self) -> Iterator[StaticVariable]:
        return iter(list(self.global_block().vars.values()))

    def all_parameters(self) -> list[Parameter]:
        return self.global_block().all_parameters()

    def clone(self, for_test: bool = False) -> Program:
        """A copy. One for testing does not train, drop out or move running statistics."""
        twin = Program()
        twin._seed, twin._seeds = self._seed, copy.deepcopy(self._seeds)
        block, operators = twin.global_block(), self.global_block().ops
        block.ops = list(operators)
        left_out = set()
        if for_test:
            block.ops = [op.for_test or op for op in operators if op.role is Role.FORWARD]
            left_out = _names(operators) - _names(block.ops)
        for variable in self.list_vars():
            if variable.name not in left_out or isinstance(variable, Parameter):
                block.adopt(variable)
        return twin

    @contextmanager
    def training_role(self) -> Iterator[None]:
        """Build into this program, operators that a clone for testing leaves out."""
        before, self.role = self.role, Role.TRAINING
        try:
            with program_guard(self):
                yield
        finally:
            self.role = before

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        """The variables, and then one line for each operator."""
        described = [each.to_string(throw_on_error, with_details) for each in self.list_vars()]
        return "".join([*described, *[f"{op}\n" for op in self.global_block().ops]])

    def __str__(self) -> str:
        return self.to_string(False)


def _names(operators: Sequence[Operator]) -> set[str]:
    return {name for op in operators for name in (*op.input_arg_names, *op.outputs)}


class _Defaults:
    main, startup = Program(), Program()
    is_dygraph = False


DEFAULTS = _Defaults()


def in_dygraph_mode() -> bool:
    return DEFAULTS.is_dygraph


def default_main_program() -> Program:
    """The program that layers add their operators to."""
    return DEFAULTS.main


def default_startup_program() -> Program:
    """The program that gives parameters their first values."""
    return DEFAULTS.startup


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Build into these programs within the block."""
    if not isinstance(main_program, Program) or not isinstance(startup_program, Program | None):
        raise located(TypeError, "program_guard takes a Program, and optionally a second one.")
    before = DEFAULTS.main, DEFAULTS.startup
    DEFAULTS.main, DEFAULTS.startup = main_program, startup_program or DEFAULTS.startup
    try:
        yield
    finally:
        DEFAULTS.main, DEFAULTS.startup = before


@contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """In Fluid it labels operators for drawings of a program, and changes no variable's name."""
    yield
