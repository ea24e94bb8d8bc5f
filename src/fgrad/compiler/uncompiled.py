"""Which operations outside `jit` run as native kernels: the large ones.

The choice depends on types alone, so a repeated call always gives the same answer.
"""

import math

from fgrad.compiler.loops import arrays, reductions
from fgrad.compiler.loops.elementwise import NATIVE, is_native
from fgrad.core.ir import Equation, Literal, Program
from fgrad.primitives.contraction import label_extents

# About 20 microseconds of NumPy's time, counted in elements. Compiling takes about 20 ms.
_LEAST_WORK = 40_000
_VIEWS = frozenset(
    {"reshape", "transpose", "broadcast", "slice", "windows", "stop_gradient", "bitcast"}
)
_ELEMENTWISE = frozenset(
    {"where", "select", "convert", "small_power", "checked", "nonnegative", *NATIVE}
)
_LOWERED = frozenset({*_VIEWS, *_ELEMENTWISE, *arrays.RULES, *reductions.RULES})
# These have kernels for complex numbers too.
_BY_PARTS = frozenset({"real", "imag", "complex", "accumulate"})
_SLOW_IN_NUMPY = frozenset(
    {"exp", "expm1", "log", "log1p", "tanh", "logistic", "sin", "cos", "erf", "power", "scatter"}
)


def _has_kernel(equation: Equation) -> bool:
    name = equation.primitive.name
    if name in _BY_PARTS:
        return all(x.type.dtype.char != "e" for x in equation.inputs)
    if not all(is_native(x.type.dtype) for x in (*equation.inputs, *equation.outputs)):
        return False
    if name in ("slice", "update_slice"):
        return all(isinstance(start, Literal) for start in equation.inputs[1 + (name != "slice") :])
    if name in ("cholesky", "solve_triangular"):
        return True
    return name in _LOWERED


def _work(equation: Equation) -> float:
    name, types = equation.primitive.name, [x.type for x in (*equation.inputs, *equation.outputs)]
    largest = max(type.size for type in types[name == "gather" :])
    if name == "contract":
        extents = label_extents(
            types[0], types[1], equation.params["left"], equation.params["right"]
        )
        return largest + math.prod(extents.values()) / 16
    if name in ("cholesky", "solve_triangular"):
        return largest * (8 + types[0].shape[-1] / 4)
    return 0 if name in _VIEWS else largest * (4 if name in _SLOW_IN_NUMPY else 1)


def is_worth_compiling(program: Program) -> bool:
    # A long program, such as the join of a thousand rows, would take too long to compile.
    operands = sum(len(equation.inputs) for equation in program.equations)
    is_large = sum(map(_work, filter(_has_kernel, program.equations))) >= _LEAST_WORK * (
        1 + operands / 16
    )
    return is_large and all(map(_has_kernel, program.equations))
