"""`Rule`: running an update formula on all parameters as one operation, or on some rows."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import fgrad.numpy as fnp
from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.conversion import filled, type_of
from fgrad.core.devices import device_of
from fgrad.core.errors import located
from fgrad.core.operation import apply
from fgrad.core.types import FLOAT32, FLOAT64
from fgrad.primitives.control import parts
from fgrad.primitives.elementwise import conjugate, convert, imag, make_complex, real, select
from fgrad.primitives.indexing import gather, scatter
from fgrad.primitives.reductions import cummax_p
from fgrad.primitives.shapes import reshape
from fgrad.transforms.transfers import to_device

# Settings that cost nothing at zero, because their term is left out.
OPTIONAL_SETTINGS = frozenset({"weight_decay", "momentum", "dampening", "lr_decay"})
_FRACTIONS = frozenset({"beta1", "beta2"})


class Form(NamedTuple):
    """What is fixed about a rule once it is traced."""

    function: Callable[..., Any]
    settings: tuple[str, ...]
    slots: tuple[str, ...]
    flags: tuple[tuple[str, bool], ...]
    maximize: bool


def slot_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """In float16, squares of gradients and the usual `eps` are zero."""
    return FLOAT32 if dtype == np.float16 else dtype


def _update_one(
    form: Form, settings: dict[str, Array], count: Array, *arrays: Array
) -> list[Array]:
    """From a parameter, its gradient and its slots, to the new parameter and slots."""
    dtype = arrays[0].dtype
    if dtype.kind not in "fc" or any(each.shape != arrays[0].shape for each in arrays):
        found = ", ".join(str(each.type) for each in arrays)
        problem = "a parameter must be floating-point, with a gradient and state of its own shape"
        raise located(ValueError, f"{problem}, but these are {found}.")
    x, gradient, *values = wide = [convert(each, slot_dtype(dtype)) for each in arrays]
    if dtype.kind == "c":
        halves = (_update_one(form, settings, count, *map(part, wide)) for part in (real, imag))
        return list(map(make_complex, *halves))
    slots = dict(zip(form.slots, values))
    gradient = -gradient if form.maximize else gradient
    x = form.function(x, gradient, slots, count, **settings, **dict(form.flags))
    return [convert(x, dtype), *slots.values()]


def _update_all(*arguments: Any) -> list[Array]:
    form: Form = arguments[-1]
    values, arrays = parts(arguments[:-1], len(form.settings))
    settings = {name: convert(reshape(x, ()), FLOAT64) for name, x in zip(form.settings, values)}
    results, width = [], 3 + len(form.slots)
    for start in range(0, len(arrays), width):
        gradient, step, x, *slots = arrays[start : start + width]
        step = step + 1
        results += [step, *_update_one(form, settings, convert(step, FLOAT64), x, gradient, *slots)]
    return results


def _moved_rows(*arguments: Any) -> list[Array]:
    """Each row that is named gets the sum of its gradients, so repeated rows agree."""
    *settings, indices, gradients, step = arguments[: len(arguments[-1].settings) + 3]
    *tables, form = arguments[len(settings) + 3 :]
    order = fnp.argsort(indices)
    rows = gather(indices, order)
    starts = select(rows != fnp.roll(rows, 1), np.arange(len(rows)), 0)
    first = cummax_p(starts, axis=0)
    totals = scatter(filled(gradients.type, 0), gather(gradients, order), first, mode="add")
    taken = [gather(table, rows) for table in tables]
    return [rows, *_update_all(*settings, gather(totals, first), step, *taken, form)]


def _update_rows(*arguments: Any) -> list[Array]:
    rows, step, *updated = _moved_rows(*arguments)
    tables = arguments[-1 - len(updated) : -1]
    return [step, *[scatter(table, new, rows, mode="set") for table, new in zip(tables, updated)]]


class Rule:
    """An optimizer as a pair of pure functions, `init` and `update`.

    A setting is a number, a traced scalar, or a schedule: a function of the steps taken so far.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        settings: dict[str, Any],
        slots: dict[str, float],
        maximize: bool,
        **flags: bool,
    ) -> None:
        for name, value in settings.items():
            limit = 1 if name in _FRACTIONS else math.inf
            if isinstance(value, numbers.Real) and not 0 <= float(value) < limit:
                raise located(ValueError, f"`{name}` must be in [0, {limit}), not {value}.")
        self.settings = {
            name: value
            for name, value in settings.items()
            if name not in OPTIONAL_SETTINGS or is_used(value)
        }
        self.initial_slots = slots
        self.form = Form(
            function, tuple(self.settings), tuple(slots), tuple(flags.items()), bool(maximize)
        )

    def initial_slot(self, name: str, x: Any) -> Array:
        like = type_of(x)
        fill = self.initial_slots[name] * (1 + 1j if like.dtype.kind == "c" else 1)
        return to_device(filled(like.with_dtype(slot_dtype(like.dtype)), fill), device_of(x))

    def init(self, params: Any) -> dict[str, Any]:
        """The state before the first step: a count, and for each slot a tree like `params`."""
        leaves, structure = tree.flatten(params)
        state = {
            name: structure.unflatten([self.initial_slot(name, x) for x in leaves])
            for name in self.form.slots
        }
        return {"step": fnp.zeros((), np.int64), **state}

    def update(self, params: Any, grads: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The parameters and the state after one step."""
        leaves, structure = tree.flatten(params)
        names, step = self.form.slots, state["step"]
        columns = [structure.flatten_up_to(each) for each in (grads, *map(state.get, names))]
        operands = []
        for x, gradient, *slots in zip(leaves, *columns):
            # The conjugate of what `grad` returns for a complex parameter points uphill.
            uphill = conjugate(gradient) if type_of(gradient).dtype.kind == "c" else gradient
            operands += [uphill, step, x, *slots]
        settings = [each(step) if callable(each) else each for each in self.settings.values()]
        results, width = self.apply(settings, operands), 2 + len(names)
        params, *slots = (structure.unflatten(results[i::width]) for i in range(1, width))
        return params, {"step": results[0] if results else step + 1, **dict(zip(names, slots))}

    def apply(self, settings: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
        """Map (gradient, step, parameter, *slots) for each parameter in turn to the same, less
        the gradient, one step later."""
        results: list[Any] = apply(_update_all, [*settings, *operands], (self.form,))
        return results

    @property
    def skips_zero_gradients(self) -> bool:
        """Whether an element whose gradient is zero stays as it is, and its slots too."""
        return "weight_decay" not in self.settings and set(self.form.slots) <= {"sum"}

    def apply_to_rows(self, settings: Sequence[Any], indices: Any, *operands: Any) -> list[Any]:
        """`apply` for one parameter, whose gradient is given for the rows at `indices` alone."""
        results: list[Any] = apply(_update_rows, [*settings, indices, *operands], (self.form,))
        return results

    def moved_rows(self, settings: Sequence[Any], indices: Any, *operands: Any) -> list[Any]:
        """`apply_to_rows`, giving the sorted indices, the step, and each table's new rows alone."""
        results: list[Any] = apply(_moved_rows, [*settings, indices, *operands], (self.form,))
        return results


def is_used(setting: Any) -> bool:
    return not isinstance(setting, numbers.Real) or setting != 0
