"""A program's sparse Jacobian: its pattern and colours, and the compiled products that fill it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fgrad.compiler import compile_program, simplified
from fgrad.core.array import Array
from fgrad.core.conversion import as_array
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.ir import Program, derivation
from fgrad.core.staging import build
from fgrad.core.tracing import call
from fgrad.core.types import FLOAT32, ArrayType, array_type
from fgrad.primitives.elementwise import convert
from fgrad.primitives.vectors import end_to_end, pieces
from fgrad.sparsity import patterns
from fgrad.sparsity.colouring import Colouring, colourings
from fgrad.sparsity.detection import Detector
from fgrad.sparsity.facts import Fact
from fgrad.sparsity.patterns import Numbers, Pattern, TooDense
from fgrad.transforms.batching import vmap
from fgrad.transforms.effects import is_observed, silenced
from fgrad.transforms.forward import call_jvp, or_zeros
from fgrad.transforms.reverse import vjp
from fgrad.transforms.wrapper import with_arguments

# How many products are taken at once. Each holds a tangent of every intermediate value.
_MOST_LANES = 16
# The most elements that all the products together may have.
_MOST_WORK = 2**35
# For how many different sets of index arguments the pattern is kept.
_MOST_LAYOUTS = 4
_COLOUR = np.dtype(np.int32)


def _shaped(flat: Array, types: Sequence[ArrayType]) -> list[Array]:
    found = pieces(flat, [type.shape for type in types])
    return [convert(x, type.dtype) for x, type in zip(found, types)]


def _sides(program: Program, varied: Sequence[int]) -> tuple[ArrayType, ArrayType]:
    """The types of the varied inputs and of the outputs, each joined into one vector."""
    sides = [program.input_types[number] for number in varied], program.output_types
    dtype = np.result_type(FLOAT32, *[x.dtype for side in sides for x in side if x.inexact])
    source, target = (array_type((sum(x.size for x in side),), dtype) for side in sides)
    return source, target


@derivation
def _product(program: Program, varied: tuple[int, ...], reverse: bool) -> Program:
    """`(*inputs, v) -> J @ v`, or `v @ J`."""
    source, target = _sides(program, varied)

    def forward(*arguments: Array) -> list[Array]:
        *inputs, seed = arguments
        directions = _shaped(seed, [program.input_types[number] for number in varied])
        tangents = with_arguments([None] * len(inputs), varied, directions)
        changes = call_jvp(program, inputs, tangents)[1]
        return [end_to_end(list(map(or_zeros, changes, program.output_types)), target.dtype)]

    def backward(*arguments: Array) -> list[Array]:
        *inputs, seed = arguments
        function = lambda *xs: call(program, with_arguments(inputs, varied, xs))
        pullback = vjp(function, *[inputs[number] for number in varied])[1]
        return [end_to_end(pullback(_shaped(seed, program.output_types)), source.dtype)]

    types = [*program.input_types, target if reverse else source]
    return build(backward if reverse else forward, types)


@derivation
def _products(product: Program, lanes: int) -> Program:
    """`(*inputs, colours, first)` gives the products for `lanes` colours from `first` on."""
    *types, seed = product.input_types

    def many(*arguments: Array) -> list[Array]:
        *inputs, colours, first = arguments
        wanted = first + as_array(np.arange(lanes, dtype=_COLOUR))

        def one(colour: Array) -> list[Array]:
            return call(product, [*inputs, convert(colours == colour, seed.dtype)])

        return vmap(one)(wanted) if lanes > 1 else one(first)

    program = build(many, [*types, seed.with_dtype(_COLOUR), array_type((), _COLOUR)])
    return program.replace(compiler=compile_program)


class _Pass(NamedTuple):
    """One compiled call, and where in the matrix's data its results go."""

    program: Program
    colours: Numbers
    first: np.int32
    sources: Numbers
    targets: Numbers | slice


class _Layout(NamedTuple):
    indices: dict[int, Numbers]  # The arguments that it holds for.
    pattern: Pattern
    passes: list[_Pass]


class SparseJacobian:
    """Of a program's outputs by the inputs numbered in `varied`."""

    def __init__(self, program: Program, varied: tuple[int, ...]) -> None:
        self.program, self.varied = program, varied
        self.layouts: tuple[_Layout, ...] = ()

    def __call__(self, values: Sequence[Any], name: str) -> Any:
        for layout in self.layouts:
            if all(np.array_equal(values[n], before) for n, before in layout.indices.items()):
                break
        else:
            layout = self._lay_out(values, name)
            self.layouts = (layout, *self.layouts[: _MOST_LAYOUTS - 1])
        pattern = layout.pattern
        data = np.empty(pattern.nnz, _sides(self.program, self.varied)[0].dtype)
        for each in layout.passes:
            (products,) = each.program.run(*values, each.colours, each.first)
            data[each.targets] = products.take(each.sources)
        # The caller may change the result's structure, as `eliminate_zeros` does.
        return csr_array((data, pattern.indices.copy(), pattern.indptr.copy()), pattern.shape)

    def _product(self, reverse: bool) -> Program:
        return _product(self.program, self.varied, reverse)

    def _can_reverse(self) -> bool:
        try:
            self._product(True)
        except NotDifferentiableError:
            return False
        return True

    def _detect(self, values: Sequence[Any], reverse: bool) -> tuple[Pattern, set[int]]:
        program, detector = simplified(silenced(self._product(reverse))), Detector()
        *types, seed = program.input_types
        facts = [
            Fact(type) if type.inexact else Fact(type, None, value, frozenset([number]))
            for number, (type, value) in enumerate(zip(types, values))
        ]
        start = Fact(seed, patterns.identity(seed.size, 0, seed.size) if seed.size else None)
        (out,) = detector.run(program, [*facts, start])
        pattern = patterns.empty(out.type.size, seed.size) if out.pattern is None else out.pattern
        return pattern.T.tocsr() if reverse else pattern.sorted_indices(), detector.relied_on

    def _find_pattern(self, values: Sequence[Any], name: str) -> tuple[Pattern, set[int]]:
        """Intermediate values may be dense seen from one end alone, as in `(x / x.sum())[:3]`."""
        failures = []
        for reverse in (False, True):
            try:
                if not reverse or self._can_reverse():
                    return self._detect(values, reverse)
            except TooDense as error:
                failures.append((error.entries, error.equation))
        entries, equation = failures[0]
        problem = f"`{equation.primitive.name}` gives it at least {entries:,} entries"
        raise self._refusal(name, problem, equation.source)

    def _refusal(self, name: str, problem: str, source: Any = None) -> ValueError:
        columns, rows = (side.size for side in _sides(self.program, self.varied))
        return located(
            ValueError,
            f"{name}: this {rows:,} x {columns:,} matrix is not sparse: {problem}.",
            "A sum, a recurrence, or an index computed from floats can tie all elements together.",
            "For products with the matrix, which never form it, use jvp or vjp.",
            source=source,
        )

    def _lay_out(self, values: Sequence[Any], name: str) -> _Layout:
        pattern, relied_on = self._find_pattern(values, name)
        found = colourings(pattern, self._can_reverse)
        count = sum(each.products for each in found)
        if count * sum(pattern.shape) > _MOST_WORK:
            raise self._refusal(name, f"it takes {count:,} products")
        passes = [one for each in found for one in self._passes(pattern, each)]
        if is_observed(self.program):  # The function is called once, however many passes it takes.
            passes[1:] = [each._replace(program=silenced(each.program)) for each in passes[1:]]
        return _Layout({number: np.array(values[number]) for number in relied_on}, pattern, passes)

    def _passes(self, pattern: Pattern, colouring: Colouring) -> list[_Pass]:
        # Even a matrix without entries takes a product, so that the function's errors are raised.
        count = max(colouring.products, 1)
        product = self._product(colouring.reverse)
        calls = -(-count // _MOST_LANES)
        lanes = -(-count // calls)
        program = _products(product, lanes)
        rows = patterns.numbered(pattern.shape[:1]).repeat(np.diff(pattern.indptr))
        seeded, read = (rows, pattern.indices) if colouring.reverse else (pattern.indices, rows)
        targets: Any = slice(None) if colouring.gives is None else np.flatnonzero(colouring.gives)
        turns, places = np.divmod(colouring.colours[seeded[targets]], lanes)
        sources = places * np.int64(pattern.shape[colouring.reverse]) + read[targets]
        if calls == 1:
            return [_Pass(program, colouring.colours, np.int32(0), sources, targets)]
        order = np.argsort(turns, kind="stable")
        cuts = np.cumsum(np.bincount(turns, minlength=calls))[:-1]
        targets = order if colouring.gives is None else targets[order]
        return [
            _Pass(program, colouring.colours, np.int32(turn * lanes), *pair)
            for turn, pair in enumerate(
                zip(np.split(sources[order], cuts), np.split(targets, cuts))
            )
        ]
