"""The frame: the words just before a call's arena, through which native code finds everything.

Generated code holds no address of its own, so it can be kept on disk and used by any process.
"""

from collections.abc import Hashable
from enum import IntEnum

from fgrad.compiler.cpu.builder import Value
from fgrad.core.types import BOOL, INT64


class Word(IntEnum):
    STATUS = 0  # Zero, PYTHON_ERROR, or one more than the number of the site that failed.
    CULPRIT = 1  # The value that the site refused.
    HANDLER = 2  # The Python function that runs calls and raises errors.
    CALL = 3  # The number of the call for it to run.
    THREADS = 4
    PARALLEL = 5  # The runtime's functions.
    POLL = 6
    CALL_PYTHON = 7
    TRIED_THREADS = 8  # If not zero, THREADS is this or one, whichever has been faster.
    CALLS = 9
    BEST_TIME = 10  # With those threads; the next word has the best time alone.
    FIRST_FREE = 12


PYTHON_ERROR = -1


class Frame:
    """Gives a word to each thing that needs one: the arguments first, then the results."""

    def __init__(self) -> None:
        self.words: dict[Hashable, int] = {}

    def word(self, key: Hashable) -> int:
        return self.words.setdefault(key, Word.FIRST_FREE + len(self.words))

    @property
    def size(self) -> int:
        """In bytes, as whole cache lines. The frame ends where the arena's pointer points."""
        return -(-(Word.FIRST_FREE + len(self.words)) // 8) * 64


def slot(arena: Value, word: Value | int) -> Value:
    """A word's address. The frame grows down from the arena's pointer, and the buffers up."""
    return arena.word(-1 - word)


def report_failure(arena: Value, has_failed: Value, site: int, culprit: Value) -> None:
    """The first failure is the cause of any others; and of several threads, only one may write."""
    function, status = arena.function, slot(arena, Word.STATUS)
    with function.when(has_failed, rarely=True):
        old = function.emit(f"cmpxchg {status}, i64 0, i64 {site + 1} seq_cst seq_cst", INT64)
        with function.when(function.emit(f"extractvalue {{i64, i1}} {old.text}, 1", BOOL)):
            slot(arena, Word.CULPRIT).store(culprit)
