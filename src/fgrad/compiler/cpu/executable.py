"""A compiled program, loaded, with the data that its entry point needs."""

import ctypes
import os
import traceback
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from fgrad.compiler.cpu import llvm, objects
from fgrad.compiler.cpu.builder import Module
from fgrad.compiler.cpu.entry import Field, Operand, write_entry
from fgrad.compiler.cpu.frame import Word
from fgrad.compiler.cpu.pool import MOST_THREADS, POOL_WORDS, write_pool
from fgrad.compiler.cpu.program import Code
from fgrad.compiler.cpu.recycling import LEAST_RECYCLED_BYTES, Recycler
from fgrad.compiler.cpu.tapes import TAPE_FUNCTIONS
from fgrad.compiler.loops.foreign import Outside
from fgrad.compiler.loops.statements import Buffer, Group, LoopProgram, Routine, Site, flattened
from fgrad.core.array import Array
from fgrad.core.errors import located
from fgrad.core.ir import Equation, Program
from fgrad.core.types import BOOL, INT64, PYTHON_SCALAR_TYPES, ArrayType, array_type

_METH_FASTCALL = 0x80
# A shorter program keeps the GIL: getting it back from another thread could take milliseconds.
_LEAST_CYCLES_WITHOUT_GIL = 50_000
# A longer program always gains from threads.
_MOST_CYCLES_TRIED_ALONE = 1_000_000
# More than any machine has, and so little that no offset in the code overflows.
_MOST_BYTES = 2**62
_PYTHON_CLASSES = {type: kind for kind, type in PYTHON_SCALAR_TYPES.items()}


def thread_count() -> int:
    chosen = os.environ.get("FGRAD_THREADS")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise located(ValueError, f"FGRAD_THREADS must be a positive integer, not {chosen!r}.")
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(chosen or usable or 1), MOST_THREADS)


class _Runtime:
    """The entry point and the pool: compiled once, and never freed, since workers run in it."""

    def __init__(self) -> None:
        objects.check_layouts()
        module, target = Module(), llvm.current_target()
        write_pool(module, target.triple)
        write_entry(module)
        provided = {
            name: objects.c_function(name)
            for name in (*module.declarations.keys() - {"pool"}, *TAPE_FUNCTIONS)
            if not name.startswith("llvm.")
        }
        names = ("parallel", "fgrad_poll", "fgrad_call_python", "enter", "pool")
        self.loaded = llvm.Loaded(str(module), target, names, provided)
        *functions, enter, pool = self.loaded.addresses.values()
        self.words = dict(zip((Word.PARALLEL, Word.POLL, Word.CALL_PYTHON), functions))
        self.name = ctypes.create_string_buffer(b"compiled")
        self.method = (ctypes.c_int64 * 4)(ctypes.addressof(self.name), enter, _METH_FASTCALL, 0)
        objects.python_function("Py_IncRef", None, ctypes.py_object)(self)
        if hasattr(os, "register_at_fork"):  # A child has none of the workers.
            os.register_at_fork(after_in_child=lambda: ctypes.memset(pool, 0, 8 * POOL_WORDS))
        pointer = ctypes.c_void_p
        self.new_builtin = objects.python_function(
            "PyCFunction_NewEx",
            ctypes.py_object,
            ctypes.c_void_p,
            ctypes.py_object,
            ctypes.c_void_p,
        )
        self.release = objects.python_function("Py_DecRef", None, pointer)


_runtime = cache(_Runtime)


def frame_word(arena: int, word: int) -> int:
    return objects.word_at(arena - 8 * (word + 1))


class Executable:
    def __init__(
        self, program: Program, loops: LoopProgram, code: Code, shared: Recycler | None = None
    ) -> None:
        """With a `shared` recycler it holds no large memory of its own between calls."""
        runtime, frame = _runtime(), code.frame
        threads = thread_count()
        size = code.arena_bytes + threads * code.scratch_bytes
        if size + sum(type.nbytes for type in program.output_types) > _MOST_BYTES:
            problem = "this function's results and intermediate values are too big to address."
            raise located(MemoryError, problem)
        self.loaded = llvm.Loaded(code.text, llvm.current_target(), ["program"])
        self.input_types, self.output_types = program.input_types, program.output_types
        self.releases_gil = loops.cycles > _LEAST_CYCLES_WITHOUT_GIL
        self.spare_words = [
            (frame.word(("spare", n, 0)), frame.word(("spare", n, 1)))[0]
            for n in range(len(loops.inputs))
        ]
        operands = [
            word
            for key, word in frame.words.items()
            if isinstance(key, tuple) and key[0] == "operand"
        ]
        self.handler = partial(
            _handle, loops.sites, [call.equation for call in code.calls], operands
        )
        words: dict[int, int] = {
            **{int(word): address for word, address in runtime.words.items()},
            Word.HANDLER: id(self.handler),
            Word.THREADS: threads,
        }
        is_threaded = any(
            isinstance(statement, (Group, Routine)) for statement in flattened(loops.body)
        )
        if is_threaded and threads > 1 and loops.cycles < _MOST_CYCLES_TRIED_ALONE:
            words[Word.TRIED_THREADS] = threads
        self.constants = []
        for key, word in frame.words.items():
            if isinstance(key, Buffer) and key.constant is not None:
                self.constants.append(key.constant)
                words[word] = key.constant.ctypes.data
            elif isinstance(key, Outside):
                words[word] = key.value
            elif isinstance(key, tuple) and isinstance(key[0], np.ufunc):
                words[word] = objects.ufunc_loop(*key)
        template = np.zeros(frame.size // 8, np.int64)
        template[[-1 - word for word in words]] = list(words.values())
        self.keeps_arena = shared is None or size < LEAST_RECYCLED_BYTES
        self.new_arena = partial(_new_arena, template, size, None if self.keeps_arena else shared)
        self.recycle = (shared or Recycler(sum(type.nbytes for type in self.output_types))).take
        self.spare_arena = ctypes.c_void_p()
        weakref.finalize(self, runtime.release, self.spare_arena).atexit = False

    def builtin(
        self, types: Sequence[ArrayType], bare: Iterable[int], strided: Any = None
    ) -> Callable[..., Any]:
        """A built-in function that takes arguments of these types, and returns a tuple or None.

        The results numbered in `bare` are NumPy arrays, and the others `Array`s.
        It passes a call with a large argument that is not in C order to `strided`. Without that,
        the caller vouches for the strides of large arguments.
        """
        table = np.zeros(Field.SIZE, np.int64)
        table[Field.PROGRAM] = self.loaded.addresses["program"]
        table[Field.INPUTS], table[Field.OUTPUTS] = len(types), len(self.output_types)
        table[Field.SPARE_ARENA], table[Field.NEW_ARENA] = (
            ctypes.addressof(self.spare_arena),
            id(self.new_arena),
        )
        table[Field.RELEASES_GIL] = self.releases_gil
        table[Field.ARRAY : Field.NONE + 1] = [
            id(known) for known in (Array, np.ndarray, int, bool, None)
        ]
        table[Field.STRIDED], table[Field.RECYCLE] = id(strided) if strided else 0, id(self.recycle)
        table[Field.KEEPS_ARENA] = self.keeps_arena
        operands = [*types, *self.output_types]
        shapes = {type: np.array(type.shape, np.int64) for type in operands}
        addresses = {type: shape.ctypes.data for type, shape in shapes.items()}
        records = np.zeros((len(operands), Operand.SIZE), np.int64)
        for record, type in zip(records, operands):
            record[: Operand.SCALAR] = id(type), id(type.dtype), type.ndim, addresses[type]
            record[Operand.IS_LARGE] = type.nbytes >= LEAST_RECYCLED_BYTES
            record[Operand.SCALAR] = 0 if type.ndim else id(type.dtype.type)
            record[Operand.PYTHON] = id(_PYTHON_CLASSES.get(type, ArrayType)) if type.weak else 0
        # NumPy's two boolean scalars are shared, so such a result is an array of no axes.
        records[
            [len(types) + n for n, t in enumerate(self.output_types) if t.dtype == BOOL],
            Operand.SCALAR,
        ] = 0
        records[: len(types), Operand.WORD] = self.spare_words
        records[[len(types) + number for number in bare], Operand.IS_BARE] = 1
        owner = (np.concatenate([table, records.reshape(-1)]), self, shapes, strided)
        runtime = _runtime()
        builtin: Callable[..., Any] = runtime.new_builtin(
            ctypes.addressof(runtime.method), owner, None
        )
        return builtin


def _new_arena(
    frame: np.ndarray[Any, Any], size: int, recycler: Recycler | None
) -> np.ndarray[Any, Any]:
    """Memory for one running call. Its first word points past the frame, to aligned space."""
    words = (frame.nbytes + size + 128) // 8
    memory = recycler.take(array_type((words,), INT64)) if recycler else np.empty(words, INT64)
    address = objects.word_at(id(memory) + objects.NdarrayField.DATA)
    end = (64 + -address % 64) // 8 + len(frame)
    memory[end - len(frame) : end] = frame
    memory[0] = address + 8 * end
    return memory


def _array_at(address: int, type: ArrayType) -> np.ndarray[Any, Any]:
    memory: Any = (ctypes.c_char * type.nbytes).from_address(address)
    return np.ndarray(type.shape, type.dtype, memory)


def _handle(
    sites: Sequence[Site], equations: Sequence[Equation], operands: Sequence[int], arena: int
) -> None:
    """Raise the error that native code found, or else run the equation that it asks for."""
    status = frame_word(arena, Word.STATUS)
    if status:
        error, message, source = sites[status - 1]
        raise located(error, message.format(frame_word(arena, Word.CULPRIT)), source=source)
    equation = equations[frame_word(arena, Word.CALL)]
    types = [x.type for x in (*equation.inputs, *equation.outputs)]
    arrays = [_array_at(frame_word(arena, word), type) for type, word in zip(types, operands)]
    count, primitive = len(equation.inputs), equation.primitive
    try:
        with np.errstate(all="ignore"):
            results = primitive.numpy(
                *[x if x.shape else x[()] for x in arrays[:count]], **equation.params
            )
    except BaseException as error:
        arrays.clear()  # The traceback outlives the arena, and a debugger may read it.
        if "function" not in equation.params:  # A user's function has copies.
            traceback.clear_frames(error.__traceback__)
        if equation.source is not None:
            error.add_note(f"  {equation.source}")
        raise
    for target, result in zip(arrays[count:], results if primitive.multiple_outputs else [results]):
        target[...] = result
