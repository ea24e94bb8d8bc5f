"""Modules that hold other modules, or parameters, by position or by name."""

import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from fgrad.facade.base import BaseVariable
from fgrad.facade.modules.module import Module


class _Container(Module):
    _table: ClassVar[str] = "_modules"

    @property
    def _items(self) -> dict[str, Any]:
        self._watch()
        items: dict[str, Any] = getattr(self, self._table)
        return items

    def _put(self, name: str, item: Any) -> None:
        if self._table == "_parameters" and hasattr(item, "shape"):
            is_parameter = isinstance(item, BaseVariable) and item.is_parameter
            item = item if is_parameter else self.parameter_class(item)
        self._register(self._table, name, item)

    def __len__(self) -> int:
        return len(self._items)

    def extra_repr(self) -> str:
        held = self._parameters.items() if self._table == "_parameters" else ()
        return "\n".join(f"({name}): Parameter of {x.array_type}" for name, x in held)


class _Sequence(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def __getitem__(self, index: Any) -> Any:
        return (
            self._part(list(self._items.items())[index])
            if isinstance(index, slice)
            else list(self)[index]
        )

    def _part(self, pairs: list[tuple[str, Any]]) -> Any:
        return type(self)().extend(item for _, item in pairs)

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(list(self._items)[index], item)

    def _renumber(self, items: list[Any]) -> None:
        self._items.clear()
        self._changed()
        self.extend(items)

    def __delitem__(self, index: Any) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def insert(self, index: int, item: Any) -> None:
        *items, item = self.append(item)
        items.insert(index, item)
        self._renumber(items)

    def pop(self, index: int = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def append(self, item: Any) -> Self:
        names = map(str, itertools.count(len(self)))
        self._put(next(name for name in names if name not in self._items), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    __iadd__ = extend

    def __add__(self, other: Iterable[Any]) -> Self:
        return type(self)().extend(self).extend(other)


class Sequential(_Sequence):
    """Passes its input through each module in turn. One dict gives the modules names."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _part(self, pairs: list[tuple[str, Any]]) -> Any:
        return type(self)(OrderedDict(pairs))

    def forward(self, x: Any) -> Any:
        for module in self._modules.values():
            x = module(x)
        return x


class ModuleList(_Sequence):
    """A list of modules, whose parameters count as this module's own."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def _child_lines(self) -> list[str]:
        """A run of modules that print alike is shown once."""
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            span = f"({start}-{start + count - 1}): {count} x" if count > 1 else f"({start}):"
            lines.append(f"{span} {text}")
            start += count
        return lines


class ParameterList(_Sequence):
    """A list of parameters, which count as this module's own."""

    _table = "_parameters"

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class _Mapping(_Container):
    def __init__(self, items: Any = None) -> None:
        super().__init__()
        self.update(items or {})

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, key: str) -> bool:
        return key in self._items

    def keys(self) -> Iterable[str]:
        return self._items.keys()

    def values(self) -> Iterable[Any]:
        return self._items.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._items.items()

    def pop(self, key: str) -> Any:
        self._changed()
        return self._items.pop(key)

    def update(self, items: Any) -> None:
        for key, item in dict(items).items():
            self[key] = item


class ModuleDict(_Mapping):
    """Modules by name."""


class ParameterDict(_Mapping):
    """Parameters by name."""

    _table = "_parameters"
