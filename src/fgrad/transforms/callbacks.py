"""`callback`: calling Python that fgrad cannot trace, from code that it transforms or compiles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.conversion import as_array, borrow
from fgrad.core.errors import Source, located, user_source
from fgrad.core.types import ArrayType, array_type, checked_dtype, common_type
from fgrad.primitives.callbacks import callback_p
from fgrad.transforms.flags import chosen
from fgrad.transforms.wrapper import with_arguments

Function = Callable[..., Any]

_VMAP_METHODS = ("sequential", "expand_dims", "broadcast_all")


def is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, (bool, int, float, complex, Array)):
        return True
    return hasattr(leaf, "__array__") and getattr(getattr(leaf, "dtype", 0), "kind", "f") in "biufc"


def on_arrays(function: Function, args: Any, kwargs: Any) -> tuple[Function, list[Array]]:
    """The arrays and numbers among the arguments, and the call as a function of their values.
    Other leaves, such as strings, are passed as they are."""
    if not callable(function):
        raise located(TypeError, f"a callback must be callable, not {type(function).__name__}.")
    leaves, structure = tree.flatten((args, kwargs))
    positions = chosen(range(len(leaves)), map(is_numeric, leaves))
    others = with_arguments(leaves, positions, [None] * len(positions))

    def flat(*values: Any) -> Any:
        positional, keywords = structure.unflatten(with_arguments(others, positions, values))
        return function(*positional, **keywords)

    return flat, [as_array(leaves[position]) for position in positions]


def _declared_type(example: Any) -> ArrayType:
    if isinstance(example, (bool, int, float, complex)):
        return borrow(example).type.strong
    if isinstance(example, type) or not hasattr(example, "shape") or not hasattr(example, "dtype"):
        raise located(
            TypeError,
            f"result_types must hold things with a shape and a dtype, not {example!r}.",
            "Pass an array like the result, or fgrad.ShapeDtypeStruct(shape, dtype).",
        )
    if isinstance(example, Array):
        return example.type.strong
    return ShapeDtypeStruct(example.shape, example.dtype)


def ShapeDtypeStruct(shape: int | Sequence[int], dtype: Any) -> ArrayType:
    """The type of an array, for `callback` and `eval_shape`."""
    return array_type(np.broadcast_shapes(shape), checked_dtype(np.dtype(dtype)))


def _checked_results(
    result: Any,
    structure: tree.Structure,
    types: Sequence[ArrayType],
    name: str,
    source: Source | None,
) -> list[Any]:
    if structure.kind in (tuple, list) and isinstance(result, (tuple, list)):
        result = structure.kind(result)  # Such as one of SciPy's named tuples.
    leaves, found = ([result], structure) if structure.kind is None else tree.flatten(result)
    if found != structure or (result is None and types):
        problem = f"the callback {name} returned {tree.flatten(result)[1]}, not {structure}."
        raise located(TypeError, problem, "It must match result_types.", source=source)
    values = []
    for number, (leaf, type) in enumerate(zip(leaves, types)):
        x = borrow(leaf)
        if common_type(x.type, type) is not type:
            raise located(
                TypeError,
                f"the callback {name} returned {x.type} as result{structure.paths()[number]}, "
                f"but result_types says {type}.",
                "Convert the result, or correct result_types.",
                source=source,
            )
        # A copy, since the function may keep its result and write to it again.
        values.append(np.array(x.item() if x.type.weak else x, type.dtype))
    return values


def callback(
    function: Function,
    result_types: Any,
    /,
    *args: Any,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Call `function(*args, **kwargs)` on NumPy arrays, also from compiled code.

    The function must be pure: a call may be dropped, shared or repeated. To differentiate it,
    call this from a `custom_jvp` or `custom_vjp` function.

    Args:
        result_types: A tree like the result, of anything that has its shape and dtype.
        vmap_method: Under `vmap`, "sequential" (the default) makes one call for each lane. The
            others make one call, with the batch axis first: an argument that is not mapped gets
            an axis of length one ("expand_dims") or is repeated ("broadcast_all").
    """
    if vmap_method not in (None, *_VMAP_METHODS):
        problem = f"vmap_method must be one of {_VMAP_METHODS}, not {vmap_method!r}."
        raise located(ValueError, problem)
    flat, operands = on_arrays(function, args, kwargs)
    examples, structure = tree.flatten(result_types)
    name, source = getattr(function, "__name__", type(function).__name__), user_source()
    results = callback_p(
        *operands,
        function=lambda xs, types: _checked_results(flat(*xs), structure, types, name, source),
        types=tuple(map(_declared_type, examples)),
        name=name,
        vmap_method=vmap_method or "sequential",
    )
    return structure.unflatten(results)
