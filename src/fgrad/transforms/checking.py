"""`check_grads`: compare derivatives with finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.conversion import borrow
from fgrad.core.devices import CPU, device_of
from fgrad.core.errors import located
from fgrad.transforms.forward import jvp
from fgrad.transforms.reverse import vjp
from fgrad.transforms.transfers import to_device
from fgrad.transforms.wrapper import flatten_arrays


def _random_like(random: np.random.Generator, value: Any) -> Any:
    def draw(x: Any) -> Any:
        x = np.asarray(x)
        noise = random.standard_normal((2, *x.shape)) * (x.dtype.kind in "fc")
        return np.asarray(noise[0] + 1j * noise[1] if x.dtype.kind == "c" else noise[0], x.dtype)

    return tree.map_leaves(draw, value)


def _inexact_leaves(value: Any) -> list[Any]:
    return [np.asarray(x) for x in flatten_arrays(value)[0] if x.type.inexact]


def _pairing(a: Any, b: Any) -> float:
    return float(sum(np.sum(x * y).real for x, y in zip(_inexact_leaves(a), _inexact_leaves(b))))


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 2,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise AssertionError unless `f`'s derivatives at `args` match central differences.

    Every combination of `modes` is checked up to `order`, along seeded random directions. The
    step and the tolerances default to what suits the least precise argument.
    """
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise located(
            ValueError, 'check_grads needs an order of 1 or more, and modes "fwd" or "rev".'
        )
    args = tuple(args)
    if not _inexact_leaves(args):
        raise located(TypeError, "check_grads needs a floating-point or complex argument.")
    precision = max(float(np.finfo(x.dtype).eps) for x in _inexact_leaves(args))
    step, default = eps or precision ** (1 / 3), 300 * precision ** (2 / 3)
    absolute, relative = (max(default, 1e-6) if given is None else given for given in (atol, rtol))
    random = np.random.default_rng(0)

    def compare(found: Any, expected: Any, label: str) -> None:
        if not np.allclose(found, expected, relative, absolute):
            raise located(
                AssertionError, f"{label} gives {found}, but finite differences give {expected}."
            )

    def check(function: Callable[..., Any], order: int, history: str) -> None:
        direction = _random_like(random, args)

        def at(distance: float) -> list[Any]:
            def move(x: Any, dx: Any) -> Any:
                change, device = distance * dx, device_of(x)
                change = change if device == CPU else to_device(borrow(change), device)
                return x + change if dx.dtype.kind in "fc" else x

            return _inexact_leaves(function(*tree.map_leaves(move, args, direction)))

        slopes = [(ahead - behind) / (2 * step) for ahead, behind in zip(at(step), at(-step))]
        if "fwd" in modes:
            forward: Callable[..., Any] = lambda *xs: jvp(function, xs, direction)[1]
            for found, expected in zip(_inexact_leaves(forward(*args)), slopes):
                compare(found, expected, f"forward mode{history}")
            if order > 1:
                check(forward, order - 1, f" over forward mode{history}")
        if "rev" in modes:
            weights = _random_like(random, function(*args))
            reverse: Callable[..., Any] = lambda *xs: vjp(function, *xs)[1](weights)
            compare(
                _pairing(reverse(*args), direction),
                _pairing(weights, slopes),
                f"reverse mode{history}",
            )
            if order > 1:
                check(reverse, order - 1, f" over reverse mode{history}")

    check(f, order, "")
