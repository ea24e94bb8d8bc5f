"""Code for the linear algebra routines, whose triangular loops a kernel cannot express."""

from collections.abc import Callable

from fgrad.compiler.cpu.builder import Function, Value, Variable
from fgrad.compiler.cpu.frame import report_failure
from fgrad.compiler.loops.access import Machine
from fgrad.compiler.loops.linalg import TILE_ROWS
from fgrad.compiler.loops.statements import Routine
from fgrad.core.types import BOOL, INT64

Tile = list[list[Value]]  # Rows of vectors.
Coefficient = Callable[[Value, Value], Value]  # The triangle's element at a row and a column.


class RoutineWriter:
    """Writes one job of a routine: one matrix, or one panel of columns of one."""

    def __init__(
        self, routine: Routine, machine: Machine, arena: Value, pointers: list[Value], job: Value
    ) -> None:
        self.routine, self.arena, self.dtype = routine, arena, routine.buffers[0].dtype
        self.function: Function = arena.function
        self.lanes = min(routine.panel, machine.vector_bytes // self.dtype.itemsize)
        jobs_each = routine.jobs // routine.count
        self.matrices = [
            pointer.at(job // jobs_each * (rows * pitch), self.dtype)
            for pointer, (rows, pitch) in zip(pointers, routine.shapes)
        ]
        self.first_column = job % jobs_each * routine.panel
        getattr(self, routine.name)()

    def address(self, row: Value, column: Value | int, matrix: int = 0) -> Value:
        return self.matrices[matrix].at(row * self.routine.shapes[matrix][1] + column, self.dtype)

    def element(self, row: Value, column: Value | int, matrix: int = 0) -> Value:
        return self.address(row, column, matrix).load(self.dtype)

    def vectors(self, row: Value, column: Value) -> list[Value]:
        first, starts = self.address(row, column), range(0, self.routine.panel, self.lanes)
        return [
            first.at(k, self.dtype).load(self.dtype, min(self.lanes, self.routine.panel - k))
            for k in starts
        ]

    def store(self, row: Value, column: Value, vectors: list[Value]) -> None:
        for number, vector in enumerate(vectors):
            self.address(row, column).at(number * self.lanes, self.dtype).store(vector)

    def less(self, row: list[Value], factor: Value, other: list[Value]) -> list[Value]:
        return [self.function.intrinsic("fmuladd", -factor, y, x) for x, y in zip(row, other)]

    def require(self, is_bad: Value) -> None:
        if self.routine.site is not None:
            report_failure(self.arena, is_bad, self.routine.site, self.function.constant(0, INT64))

    def reduced_tile(self, top: Value, column: Value, coefficient: Coefficient) -> Tile:
        """A tile of rows, less the multiples of all the rows above it."""
        tile = [[Variable(x) for x in self.vectors(top + r, column)] for r in range(TILE_ROWS)]
        with self.function.count(0, top) as above:
            solved = self.vectors(above, column)
            for r, row in enumerate(tile):
                for variable, value in zip(
                    row, self.less([x.get() for x in row], coefficient(top + r, above), solved)
                ):
                    variable.set(value)
        return [[variable.get() for variable in row] for row in tile]

    def solve_tile(
        self, top: Value, column: Value, tile: Tile, triangle: list[list[Value]]
    ) -> None:
        """Finish a reduced tile with its own small triangle, whose diagonal is already inverted."""
        for r in range(TILE_ROWS):
            for above in range(r):
                tile[r] = self.less(tile[r], triangle[r][above], tile[above])
            tile[r] = [x * triangle[r][r] for x in tile[r]]
            self.store(top + r, column, tile[r])

    def substitute(self) -> None:
        def coefficient(row: Value, column: Value) -> Value:
            return self.element(row, column, 1)

        with self.function.repeat(0, self.routine.size, TILE_ROWS) as top:
            tile = self.reduced_tile(top, self.first_column, coefficient)
            triangle = [
                [coefficient(top + r, top + c) for c in range(r + 1)] for r in range(TILE_ROWS)
            ]
            is_zero = [row[-1] == 0 for row in triangle]
            self.require(is_zero[0] | is_zero[1] | is_zero[2] | is_zero[3])
            self.solve_tile(
                top, self.first_column, tile, [[*row[:-1], 1 / row[-1]] for row in triangle]
            )

    def cholesky(self) -> None:
        """Rows of the upper factor, a tile at a time. Below the diagonal it leaves rubbish."""
        function, routine = self.function, self.routine

        def coefficient(row: Value, column: Value) -> Value:
            return self.element(column, row)

        with function.repeat(0, routine.size, TILE_ROWS) as top:
            first = top - top % routine.panel
            with function.repeat(first, routine.columns, routine.panel) as column:
                for r, row in enumerate(self.reduced_tile(top, column, coefficient)):
                    self.store(top + r, column, row)
            triangle: list[list[Value]] = []
            roots = []
            for r in range(TILE_ROWS):
                triangle.append([])
                for c in range(r + 1):
                    value = coefficient(top + r, top + c)
                    for k in range(c):
                        value = function.intrinsic(
                            "fmuladd", -triangle[r][k], triangle[c][k], value
                        )
                    if c == r:
                        self.require(value <= 0)
                        roots.append(function.intrinsic("sqrt", value))
                    triangle[r].append(1 / roots[r] if c == r else value * triangle[c][c])
            with function.repeat(first, routine.columns, routine.panel) as column:
                self.solve_tile(
                    top, column, [self.vectors(top + r, column) for r in range(TILE_ROWS)], triangle
                )
            for r, root in enumerate(roots):
                self.address(top + r, top + r).store(root)

    def subtract_row(self, row: Value, factor: Value, other: Value, start: Value | int) -> None:
        with self.function.repeat(start, self.routine.columns, self.routine.panel) as column:
            self.store(
                row,
                column,
                self.less(self.vectors(row, column), factor, self.vectors(other, column)),
            )

    def eliminate(self) -> None:
        """Gaussian elimination with partial pivoting. Below the diagonal it leaves rubbish."""
        function, routine = self.function, self.routine
        size = function.constant(routine.size, INT64)
        with function.repeat(0, size) as step:
            first = step - step % routine.panel
            best = Variable(step)
            largest = Variable(abs(self.element(step, step)))
            with function.count(step + 1, size) as row:
                is_larger = (candidate := abs(self.element(row, step))) > largest.get()
                best.set(function.select(is_larger, row, best.get()))
                largest.set(function.select(is_larger, candidate, largest.get()))
            with (
                function.when(best.get() != step),
                function.repeat(first, routine.columns, routine.panel) as column,
            ):
                upper, lower = self.vectors(step, column), self.vectors(best.get(), column)
                self.store(step, column, lower)
                self.store(best.get(), column, [-x for x in upper])
            pivot = self.element(step, step)
            self.require(pivot == 0)
            with function.when(pivot != 0), function.count(step + 1, size) as row:
                self.subtract_row(row, self.element(row, step) / pivot, step, first)

    def solve(self) -> None:
        self.eliminate()
        function, routine = self.function, self.routine
        first = routine.size - routine.size % routine.panel
        # The vector that straddles the matrix and its right sides must leave the matrix alone.
        keeps = function.vector(
            [function.constant(first + k < routine.size, BOOL) for k in range(routine.panel)]
        )
        with (
            function.repeat(routine.size - 1, -1, -1) as row,
            function.repeat(first, routine.columns, routine.panel) as column,
        ):
            (before,) = self.vectors(row, column)
            total = Variable(before)
            with function.count(row + 1, function.constant(routine.size, INT64)) as below:
                total.set(
                    self.less([total.get()], self.element(row, below), self.vectors(below, column))[
                        0
                    ]
                )
            solved = total.get() / self.element(row, row)
            self.store(row, column, [function.select(keeps & (column == first), before, solved)])
