"""Errors that say what happened, on which of the user's lines, and what to write instead."""

import linecache
import os
import sys
import sysconfig
from functools import lru_cache
from types import FrameType
from typing import NamedTuple, TypeVar

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_NUMERICAL_LIBRARIES = tuple(
    f"-packages{os.sep}{name}{os.sep}" for name in ("numpy", "scipy", "pandas")
)

Error = TypeVar("Error", bound=BaseException)


class TracedValueError(TypeError):
    """Python or NumPy asked for the contents of a value that is being traced."""


class EscapedTracerError(RuntimeError):
    """A traced value was used after the transform that made it had returned."""


class NotDifferentiableError(TypeError):
    """A derivative was asked of something that has none."""


class Source(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int
    function: str
    backward: bool = False  # Whether this is the line's part of a backward pass.

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{os.path.basename(self.file)}:{self.line}, in {self.function}:  {text}".rstrip()


def within(own: Source | None, outer: Source | None) -> Source | None:
    """The source of an equation in a program that is run on behalf of `outer`."""
    return own._replace(backward=True) if own and outer and outer.backward else own or outer


@lru_cache(maxsize=4096)
def is_library_file(file: str) -> bool:
    """Whether a file belongs to fgrad, NumPy, SciPy, pandas or Python, and so not to the user."""
    if file.startswith((_PACKAGE, "<fgrad", "<frozen")):
        return True
    if "-packages" in file:
        return any(name in file for name in _NUMERICAL_LIBRARIES)
    return file.startswith(_STANDARD_LIBRARY)


def user_source() -> Source | None:
    """The innermost line of the user's code that is running now."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if not is_library_file(code.co_filename):
            return Source(code.co_filename, frame.f_lineno, code.co_name)
        frame = frame.f_back
    return None


def located(kind: type[Error], problem: str, *advice: str, source: Source | None = None) -> Error:
    """Build an error from the problem, the user's line, and lines of advice."""
    source = source or user_source()
    return kind("\n".join([problem, *([f"  {source}"] if source else []), *advice]))


def raise_hidden_advice(error: BaseException) -> None:
    """For `buffer[i] = x`, NumPy replaces fgrad's error with one that blames a sequence."""
    cause = error.__cause__
    if isinstance(cause, TracedValueError) and str(error).startswith("setting an array element"):
        raise type(cause)(*cause.args).with_traceback(error.__traceback__) from None
