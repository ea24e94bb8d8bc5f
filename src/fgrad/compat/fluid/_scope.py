"""Scopes, which hold the values of persistable variables by name."""

from __future__ import annotations

from typing import Any

import numpy as np

from fgrad.core.conversion import borrow
from fgrad.core.errors import located


def private_copy(value: Any) -> np.ndarray[Any, Any]:
    return np.array(borrow(np.asarray(value)).value, order="C")


class LoDTensor:
    """A place for one array, which `np.array` copies out. It holds no sequence lengths."""

    def __init__(self, store: dict[Any, Any] | None = None, name: str = "the tensor") -> None:
        self._store, self._name = {} if store is None else store, name

    def set(self, array: Any, place: Any = None) -> None:
        self._store[self._name] = private_copy(array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self._name not in self._store:
            raise located(ValueError, f"{self._name} is not initialized.")
        return np.array(self._store[self._name], dtype)

    def shape(self) -> list[int]:
        return list(np.shape(self._store.get(self._name, ())))

    def lod(self) -> list[Any]:
        return []

    def get_tensor(self) -> LoDTensor:
        """In Fluid a scope's variable holds a tensor. Here they are one object."""
        return self


class Scope:
    def __init__(self) -> None:
        self.store: dict[Any, Any] = {}

    def var(self, name: str) -> LoDTensor:
        return LoDTensor(self.store, name)

    def find_var(self, name: str) -> LoDTensor | None:
        return self.var(name) if name in self.store else None
