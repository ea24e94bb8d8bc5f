"""`r_`, `c_`, `mgrid` and `ogrid`, which build arrays from what stands in square brackets."""

from typing import Any

import numpy as np

from fgrad.core.array import Array
from fgrad.numpy.arguments import operand, promoted, require
from fgrad.numpy.assembly import column_stack
from fgrad.numpy.composite import Function
from fgrad.numpy.creation import arange, linspace, meshgrid
from fgrad.numpy.manipulation import concatenate, stack


def _line(span: slice) -> Any:
    """An imaginary step is a number of points, of which `stop` is the last."""
    start, step = 0 if span.start is None else span.start, 1 if span.step is None else span.step
    if np.iscomplexobj(step):
        return linspace(start, span.stop, int(abs(step)))
    return arange(start, span.stop, step)


class _Brackets:
    def __init__(self, build: Function) -> None:
        self._build = build

    def __getitem__(self, key: Any) -> Any:
        entries = key if type(key) is tuple else (key,)
        is_plain = not any(isinstance(entry, str) for entry in entries)
        require(is_plain, "directives in strings are not supported: use concatenate.", TypeError)
        parts = [_line(entry) if type(entry) is slice else operand(entry) for entry in entries]
        return self._build(promoted(*parts), type(key) is tuple)


def _rows(parts: list[Array], _: bool) -> Any:
    return concatenate([x if x.ndim else x[None] for x in parts])


r_ = _Brackets(_rows)
c_ = _Brackets(lambda parts, _: column_stack(parts))
mgrid = _Brackets(lambda lines, many: stack(meshgrid(*lines, indexing="ij")) if many else lines[0])
ogrid = _Brackets(
    lambda lines, many: meshgrid(*lines, indexing="ij", sparse=True) if many else lines[0]
)
