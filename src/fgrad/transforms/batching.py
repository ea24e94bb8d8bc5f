"""`vmap`: run a function written for one element on a whole batch. The batch axis comes first."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fgrad.core import tree
from fgrad.core.array import Array, Trace, Tracer
from fgrad.core.conversion import as_array
from fgrad.core.errors import located
from fgrad.core.ir import Atom, Program, derivation
from fgrad.core.staging import attribute_to, build
from fgrad.core.tracing import abstract_values, call
from fgrad.primitives.control import stacked_type
from fgrad.primitives.shapes import broadcast, move_axis
from fgrad.transforms.flags import Flags, chosen
from fgrad.transforms.forward import read
from fgrad.transforms.wrapper import Transformed, flatten_arrays, leaf_names


def with_batch_axis(x: Array, is_mapped: bool, size: int) -> Array:
    return x if is_mapped else broadcast(x, (size, *x.shape))


@derivation
def batch_program(
    program: Program, size: int, mapped: Flags, force: Flags = ()
) -> tuple[Program, Flags]:
    """The program for a batch of its `mapped` inputs, and which outputs then have a batch axis.

    Those flagged in `force` have one in any case.
    """
    out_mapped: list[bool] = []

    def batched(*arguments: Array) -> list[Array]:
        values: dict[Atom, Any] = dict(zip(program.inputs, arguments))
        has_axis: set[Atom] = set(chosen(program.inputs, mapped))
        for primitive, inputs, outputs, params, source in program.equations:
            attribute_to(source)
            operands = [read(values, x) for x in inputs]
            flags = tuple(x in has_axis for x in inputs)
            if not any(flags):
                results = primitive.bind(operands, params)
            elif primitive.batch is None:
                raise located(NotImplementedError, f"{primitive.name} cannot be used under vmap.")
            else:
                results = primitive.batch(flags, *operands, **params)
                results = results if primitive.multiple_outputs else [results]
                # A loop's rule may leave some outputs unbatched, which their rank shows.
                has_axis.update(var for var, x in zip(outputs, results) if x.ndim > var.type.ndim)
            values.update(zip(outputs, results))
        results = [read(values, atom) for atom in program.outputs]
        out_mapped.extend(atom in has_axis for atom in program.outputs)
        for position in chosen(range(len(force)), force):
            results[position] = with_batch_axis(results[position], out_mapped[position], size)
            out_mapped[position] = True
        return results

    types = [stacked_type(t, size) if flag else t for t, flag in zip(program.input_types, mapped)]
    return build(batched, types, like=program), tuple(out_mapped)


def batch_size(mapped: Flags, operands: Sequence[Array]) -> int:
    return chosen(operands, mapped)[0].shape[0]


class BatchTracer(Tracer):
    __slots__ = ()

    def __init__(self, trace: Trace, value: Array) -> None:
        self.owner, self.value, self.type = trace, value, value.type.with_shape(value.shape[1:])


class BatchTrace(Trace):
    name = "vmap"

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def whole(self, x: Array) -> Array:
        """The whole batch that `x` stands for, with the batch axis first."""
        return with_batch_axis(x.value if x.owner is self else x, x.owner is self, self.size)

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        batched, out_mapped = batch_program(
            program, self.size, tuple([x.owner is self for x in operands])
        )
        results = call(batched, [x.value if x.owner is self else x for x in operands])
        return [BatchTracer(self, x) if flag else x for x, flag in zip(results, out_mapped)]


def _axes_for(option: str, axes: Any, value: Any) -> list[int | None]:
    try:
        return tree.broadcast_prefix(axes, value)
    except ValueError:
        problem = f"vmap's {option}={axes} does not fit the structure {tree.flatten(value)[1]}."
        raise located(ValueError, problem, "Give one axis for all, or one for each part.") from None


def _checked_axis(axis: int, rank: int, name: Callable[[], str]) -> int:
    if not -rank <= operator.index(axis) < rank:
        problem = f"vmap was asked for axis {axis} of {name()}, which has {rank} axes."
        raise located(ValueError, problem, "Use None as the axis of a value that is not mapped.")
    return axis % rank


def _vmap(fun: Any, args: Any, kwargs: Any, in_axes: Any, out_axes: Any, size: int | None) -> Any:
    leaves, structure = tree.flatten((args, kwargs))
    axes = _axes_for("in_axes", tuple(in_axes) if isinstance(in_axes, list) else in_axes, args)
    axes += [0] * (len(leaves) - len(axes))

    def name(position: int) -> str:
        return f"`{leaf_names(fun, args, kwargs)[position]}`"

    batches = {}
    for position, axis in enumerate(axes):
        if axis is not None:
            x = as_array(leaves[position])
            axis = _checked_axis(axis, x.ndim, partial(name, position))
            batches[position] = move_axis(x, axis, 0)
    sizes = {x.shape[0] for x in batches.values()} | ({size} if size is not None else set())
    if len(sizes) != 1:
        found = ", ".join(f"{name(position)} has {len(x)}" for position, x in batches.items())
        found += "" if size is None else f", and axis_size is {size}"
        problem = (
            f"mapped axes must have one length, but {found}." if sizes else "nothing is mapped."
        )
        raise located(ValueError, f"vmap: {problem}", "Check in_axes and axis_size.")
    with BatchTrace(sizes.pop()) as trace, abstract_values():
        for position, x in batches.items():
            leaves[position] = BatchTracer(trace, x)
        args, kwargs = structure.unflatten(leaves)
        result = fun(*args, **kwargs)
        outputs, out_structure = flatten_arrays(result, trace)

    def place(x: Array, axis: int | None) -> Array:
        if axis is None:
            if x.owner is trace:
                raise located(
                    ValueError, "out_axes is None for an output that varies over the batch."
                )
            return x
        whole = trace.whole(x)
        return move_axis(whole, 0, _checked_axis(axis, whole.ndim, lambda: "an output"))

    if isinstance(out_axes, (list, tuple)) and type(result) in (list, tuple):
        out_axes = type(result)(out_axes)
    return out_structure.unflatten(map(place, outputs, _axes_for("out_axes", out_axes, result)))


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Make a function that maps `fun` over an axis of its arguments.

    Args:
        in_axes: The axis to map, or None for none: one for all arguments, or a tree that fits
            them. Keyword arguments are mapped over axis 0.
        out_axes: Where the mapped axis goes in the outputs, in the same form.
        axis_size: The axis's length, needed only if no argument is mapped.
    """
    return Transformed(_vmap, fun, in_axes, out_axes, axis_size)
