"""`torch.compile`, which is `fgrad.jit`."""

import functools
from collections.abc import Callable
from typing import Any

import fgrad
from fgrad.compat.torch._dtypes import DEFAULTS
from fgrad.compat.torch._tensor import Tensor
from fgrad.compat.torch.nn.modules import Module
from fgrad.core import tree
from fgrad.transforms.wrapper import Wrapper

Function = Callable[..., Any]

_ONLY_TENSORS = frozenset({Tensor})


def _is_static(value: Any) -> bool:
    """Scripts branch on integers and flags. Floats are traced, so that a new one costs nothing."""
    if type(value) is Tensor:
        return False
    leaves = tree.flatten(value)[0] if isinstance(value, tuple) else [value]
    return all(isinstance(leaf, (int, str)) for leaf in leaves)


class _Compiled(Wrapper):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._versions: dict[Any, Function] = {}

    def recipe(self) -> tuple[Any, ...]:
        return _Compiled, (self.__wrapped__,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        numbers: tuple[int, ...] = ()
        if not _ONLY_TENSORS.issuperset(map(type, args)):
            numbers = tuple(number for number, x in enumerate(args) if _is_static(x))
        names = tuple(name for name, x in kwargs.items() if _is_static(x)) if kwargs else ()
        key = numbers, names, DEFAULTS.floating
        if key not in self._versions:
            self._versions[key] = fgrad.jit(
                self.__wrapped__, static_argnums=numbers, static_argnames=names
            )
        return self._versions[key](*args, **kwargs)


class OptimizedModule(Module):
    """A compiled module. Its attributes are those of the original."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.training, self._compiled, self._orig_mod = module.training, _Compiled(_call), module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(self._orig_mod, *args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and "_orig_mod" in self._modules:
            setattr(self._orig_mod, name, value)
        if name[0] == "_" or name == "training":
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._orig_mod, name) if name[0] != "_" else super().__getattr__(name)


def _call(module: Module, *args: Any, **kwargs: Any) -> Any:
    return module(*args, **kwargs)


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    disable: bool = False,
) -> Any:
    """Compile a module, or a function that may also call `backward` and step an optimizer.

    The options choose among PyTorch's compilers and change no result; fgrad has one compiler.
    """
    if model is None:
        return functools.partial(compile, disable=disable)
    if disable:
        return model
    return OptimizedModule(model) if isinstance(model, Module) else _Compiled(model)
