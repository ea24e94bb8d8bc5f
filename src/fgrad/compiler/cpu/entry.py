"""The native entry point, which Python calls as a built-in function.

One routine serves every program, from a table that describes it. It checks each argument, reads
it in place, allocates the results, and runs the program. If an argument does not fit, it returns
None. Also here: the two ways in which a running program goes back to Python.
"""

from enum import IntEnum

from fgrad.compiler.cpu.builder import INT8, INT32, POINTER, Function, Module, Value, Variable
from fgrad.compiler.cpu.frame import PYTHON_ERROR, Word, slot
from fgrad.compiler.cpu.objects import (
    C_CONTIGUOUS_AND_ALIGNED,
    SCALAR_OFFSET,
    TYPE_OFFSET,
    NdarrayField,
    slot_offsets,
)
from fgrad.compiler.cpu.pool import choosing_threads
from fgrad.core.types import INT64


class Field(IntEnum):
    """Words of a program's table. One `Operand` record follows for each argument and result."""

    PROGRAM = 0
    INPUTS = 1
    OUTPUTS = 2
    SPARE_ARENA = 3  # The address of a word that holds an idle arena, or zero.
    NEW_ARENA = 4  # A Python function that makes one.
    RELEASES_GIL = 5
    ARRAY = 6  # The classes and objects that arguments are compared with.
    NDARRAY = 7
    INT = 8
    BOOL = 9
    NONE = 10
    STRIDED = 11  # The Python function for calls with a large strided argument. Zero to trust them.
    RECYCLE = 12  # The Python function that gives a large result its memory.
    KEEPS_ARENA = 13
    SIZE = 14


class Operand(IntEnum):
    TYPE = 0  # The `ArrayType`.
    DTYPE = 1
    RANK = 2
    SHAPE = 3
    SCALAR = 4  # The NumPy scalar class that may stand for it, or zero.
    PYTHON = 5  # For a weak type, the Python class that stands for it, and otherwise zero.
    WORD = 6  # The first of two words of the frame: for an integer's value, and a copy to release.
    IS_LARGE = 7
    IS_BARE = 8  # For a result: whether it is a NumPy array, and not an `Array`.
    SIZE = 9


class _Entry(Function):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.value_offset, self.type_offset = slot_offsets()
        owner, self.arguments, count = (
            self.parameter(POINTER),
            self.parameter(POINTER),
            self.parameter(INT64),
        )
        self.table: Value = (
            self.call("PyTuple_GetItem", POINTER, owner, 0).at(NdarrayField.DATA).load(POINTER)
        )
        self.null = self.constant(0, POINTER)
        self.result, self.copies = Variable(self.null), Variable(self.constant(0, INT64))
        self.misfit, self.strided, self.failure, leave, done = (self.label() for _ in range(5))
        self.inputs = self.table.word(Field.INPUTS).load()
        self.take_arena(done)
        self.jump_if(count != self.inputs, self.misfit)
        with self.count(0, self.inputs) as number:
            self.read_argument(number)
        self.make_results()
        self.run()
        self.jump(leave)
        self.place(self.strided)
        self.result.set(
            self.call(
                "PyObject_Vectorcall",
                POINTER,
                self.field(Field.STRIDED),
                self.arguments,
                count,
                self.null,
            )
        )
        self.jump(leave)
        self.place(self.misfit)
        self.result.set(self.field(Field.NONE))
        self.call("Py_IncRef", None, self.result.get())
        self.jump(leave)
        self.place(self.failure)
        self.call("Py_DecRef", None, self.result.get())
        self.result.set(self.null)
        self.place(leave)
        self.give_back()
        self.place(done)
        self.finish(self.result.get(), name="enter")

    def field(self, field: Field) -> Value:
        return self.table.word(field).load(POINTER)

    def record(self, number: Value) -> Value:
        return self.table.word(number * Operand.SIZE + Field.SIZE)

    def take_arena(self, done: str) -> None:
        """The idle arena, or a new one if another call has it. Its first word locates its frame."""
        spare = self.field(Field.SPARE_ARENA)
        holder = Variable(spare.load(POINTER))
        spare.store(0)
        with self.when(holder.get() == 0, rarely=True):
            holder.set(self.call("PyObject_CallNoArgs", POINTER, self.field(Field.NEW_ARENA)))
            self.jump_if(holder.get() == 0, done)
        self.holder = holder.get()
        self.arena = self.holder.at(NdarrayField.DATA).load(POINTER).load(POINTER)

    def give_back(self) -> None:
        with self.when(self.copies.get() != 0, rarely=True), self.repeat(0, self.inputs) as number:
            copy = slot(self.arena, self.record(number).word(Operand.WORD).load() + 1)
            self.call("Py_DecRef", None, copy.load(POINTER))
            copy.store(0)
        spare = self.field(Field.SPARE_ARENA)
        dropped = Variable(self.holder)
        with self.when(self.field(Field.KEEPS_ARENA) != 0):
            dropped.set(spare.load(POINTER))
            spare.store(self.holder)
        self.call("Py_DecRef", None, dropped.get())

    def read_argument(self, number: Value) -> None:
        record, given = self.record(number), self.arguments.word(number).load(POINTER)

        def expected(operand: Operand) -> Value:
            return record.word(operand).load(POINTER)

        target, spare_word = (
            slot(self.arena, number + Word.FIRST_FREE),
            record.word(Operand.WORD).load(),
        )
        kind, inner, done = given.at(TYPE_OFFSET).load(POINTER), Variable(given), self.label()
        with self.when(kind == expected(Operand.PYTHON)):
            target.store(given.at(SCALAR_OFFSET))
            is_bool = kind == self.field(Field.BOOL)
            self.jump_if((kind != self.field(Field.INT)) & ~is_bool, done)
            overflow = self.allocate("i32")
            slot(self.arena, spare_word).store(
                self.call("PyLong_AsLongLongAndOverflow", INT64, given, overflow)
            )
            target.store(slot(self.arena, spare_word))
            self.jump_if(overflow.load(INT32) == 0, done)
            self.jump(self.misfit)
        is_array = kind == self.field(Field.ARRAY)
        self.jump_if(~is_array & (expected(Operand.PYTHON) != 0), self.misfit)
        with self.when(is_array):
            self.jump_if(
                given.at(self.type_offset).load(POINTER) != expected(Operand.TYPE), self.misfit
            )
            inner.set(given.at(self.value_offset).load(POINTER))
            self.jump_if(inner.get() == 0, self.misfit)
        array = inner.get()
        kind = array.at(TYPE_OFFSET).load(POINTER)
        target.store(array.at(SCALAR_OFFSET))
        self.jump_if(kind == expected(Operand.SCALAR), done)
        self.jump_if(kind != self.field(Field.NDARRAY), self.misfit)
        self.check_ndarray(array, record)
        is_plain = (
            array.at(NdarrayField.FLAGS).load(INT32) & C_CONTIGUOUS_AND_ALIGNED
        ) == C_CONTIGUOUS_AND_ALIGNED
        with self.when(~is_plain, rarely=True):
            with self.when(expected(Operand.IS_LARGE) != 0):
                self.jump_if(self.field(Field.STRIDED) != 0, self.strided)
                target.store(array.at(NdarrayField.DATA).load(POINTER))
                self.jump(done)
            inner.set(copy := self.call("PyArray_NewCopy", POINTER, array, self.constant(0, INT32)))
            self.jump_if(copy == 0, self.failure)
            slot(self.arena, spare_word + 1).store(copy)
            self.copies.set(1)
        target.store(inner.get().at(NdarrayField.DATA).load(POINTER))
        self.place(done)

    def check_ndarray(self, array: Value, record: Value) -> None:
        dtype, wanted = (
            array.at(NdarrayField.DTYPE).load(POINTER),
            record.word(Operand.DTYPE).load(POINTER),
        )
        with self.when(dtype != wanted, rarely=True):
            self.jump_if(self.call("PyArray_EquivTypes", INT8, dtype, wanted) == 0, self.misfit)
        rank = record.word(Operand.RANK).load()
        self.jump_if(array.at(NdarrayField.RANK).load(INT32).resized(INT64) != rank, self.misfit)
        shape, wanted = (
            array.at(NdarrayField.SHAPE).load(POINTER),
            record.word(Operand.SHAPE).load(POINTER),
        )
        with self.count(0, rank) as axis:
            self.jump_if(shape.word(axis).load() != wanted.word(axis).load(), self.misfit)

    def make_results(self) -> None:
        count = self.table.word(Field.OUTPUTS).load()
        self.result.set(results := self.call("PyTuple_New", POINTER, count))
        self.jump_if(results == 0, self.failure)
        with self.count(0, count) as number:
            record = self.record(self.inputs + number)
            type, dtype, shape = (
                record.word(k).load(POINTER) for k in (Operand.TYPE, Operand.DTYPE, Operand.SHAPE)
            )
            rank, no_flags, null = (
                record.word(Operand.RANK).load(INT32),
                self.constant(0, INT32),
                self.null,
            )
            item, is_large = Variable(null), record.word(Operand.IS_LARGE).load() != 0
            is_scalar = record.word(Operand.SCALAR).load() != 0
            with self.when(is_large):
                item.set(self.call("PyObject_CallOneArg", POINTER, self.field(Field.RECYCLE), type))
            with self.when(is_scalar):  # Made from any bytes, and then overwritten.
                item.set(self.call("PyArray_Scalar", POINTER, record, dtype, null))
            with self.when(~is_large & ~is_scalar):
                self.call("Py_IncRef", None, dtype)
                given = self.field(Field.NDARRAY), dtype, rank, shape, null, null, no_flags, null
                item.set(self.call("PyArray_NewFromDescr", POINTER, *given))
            array, target = item.get(), slot(self.arena, self.inputs + number + Word.FIRST_FREE)
            self.jump_if(array == 0, self.failure)
            target.store(array.at(SCALAR_OFFSET))
            with self.when(~is_scalar):
                target.store(array.at(NdarrayField.DATA).load(POINTER))
            with self.when(record.word(Operand.IS_BARE).load() == 0):
                item.set(
                    wrapper := self.call("PyType_GenericAlloc", POINTER, self.field(Field.ARRAY), 0)
                )
                with self.when(wrapper == 0, rarely=True):
                    self.call("Py_DecRef", None, array)
                    self.jump(self.failure)
                self.call("Py_IncRef", None, type)
                wrapper.at(self.value_offset).store(array)
                wrapper.at(self.type_offset).store(type)
            self.call("PyTuple_SetItem", INT32, results, number, item.get())

    def run(self) -> None:
        status, state = slot(self.arena, Word.STATUS), Variable(self.null)
        status.store(0)
        with self.when(self.field(Field.RELEASES_GIL) != 0):
            state.set(self.call("PyEval_SaveThread", POINTER))
        with choosing_threads(self.arena):
            self.call(self.field(Field.PROGRAM), None, self.arena)
        with self.when(state.get() != 0):
            self.call("PyEval_RestoreThread", None, state.get())
        with self.when(status.load() != 0, rarely=True):
            with self.when(status.load() != PYTHON_ERROR):
                _call_handler(self, self.arena)  # It raises the site's error.
            self.jump(self.failure)


def _call_handler(function: Function, arena: Value) -> Value:
    """Whether the handler raised."""
    address, outcome = (
        function.call("PyLong_FromVoidPtr", POINTER, arena),
        Variable(function.constant(0, POINTER)),
    )
    with function.when(address != 0):
        outcome.set(
            function.call(
                "PyObject_CallOneArg", POINTER, slot(arena, Word.HANDLER).load(POINTER), address
            )
        )
    for reference in (address, outcome.get()):
        function.call("Py_DecRef", None, reference)
    return outcome.get() == 0


def write_entry(module: Module) -> None:
    _Entry(module)
    for name in ("poll", "call_python"):
        function = Function(module)
        arena = function.parameter(POINTER)
        state = function.call("PyGILState_Ensure", INT32)
        raised = (
            function.call("PyErr_CheckSignals", INT32) != 0
            if name == "poll"
            else _call_handler(function, arena)
        )
        with function.when(raised):
            slot(arena, Word.STATUS).store(PYTHON_ERROR)
        function.call("PyGILState_Release", None, state)
        function.finish(name=f"fgrad_{name}")
