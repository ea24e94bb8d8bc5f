"""Reverse mode as users call it: `grad`, `value_and_grad`, `vjp` and `linearize`."""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.array import Array
from fgrad.core.conversion import filled
from fgrad.core.devices import GPUS, device_of
from fgrad.core.errors import NotDifferentiableError, located
from fgrad.core.graph import Node
from fgrad.core.staging import StagingTrace
from fgrad.core.stateful import seen_by
from fgrad.core.tracing import STATE
from fgrad.transforms.cotangents import bare, finished
from fgrad.transforms.forward import matching_leaves, not_inexact, or_zeros, split_aux
from fgrad.transforms.tape import TapeTrace, backward, push_forward
from fgrad.transforms.transfers import follow
from fgrad.transforms.wrapper import (
    Parameters,
    Transformed,
    flatten_arrays,
    leaf_names,
    positions_of,
    with_arguments,
)

Function = Callable[..., Any]


class Recording:
    """One run of a function on the tape."""

    def __init__(
        self, function: Function, leaves: Sequence[Array], structure: tree.Structure, has_aux: bool
    ) -> None:
        self.structure, self.types = structure, [x.type for x in leaves]
        self.devices = list(map(device_of, leaves)) if GPUS else None
        self.leaves = [Node(None, (), ()) for _ in leaves]
        with TapeTrace() as trace:
            tracked = [
                trace.track(bare(x), x.type, node) if x.type.inexact else x
                for x, node in zip(leaves, self.leaves)
            ]
            result, aux = split_aux(function(*structure.unflatten(tracked)), has_aux)
            outputs, self.out_structure = flatten_arrays(result, trace)
            if has_aux:
                aux = tree.map_leaves(lambda x: trace.untrack(seen_by(trace, x)), aux)
        self.nodes = [x.node if x.owner is trace else None for x in outputs]
        self.outputs = [trace.untrack(x) for x in outputs]
        self.aux = (aux,) if has_aux else ()

    def value(self) -> Any:
        return self.out_structure.unflatten(self.outputs)

    def pull(self, cotangents: Sequence[Array]) -> Any:
        if isinstance(STATE.staging, StagingTrace):
            # Or else the first steps back would run now, and leave large constants in the program.
            cotangents = list(map(STATE.staging.lift, cotangents))
        if GPUS:
            cotangents = list(map(follow, cotangents, map(device_of, self.outputs)))
        reached = backward([(node, bare(x)) for node, x in zip(self.nodes, cotangents) if node])
        gradients = (
            finished(reached[node]) if node in reached else filled(type, 0)
            for node, type in zip(self.leaves, self.types)
        )
        return self.structure.unflatten(
            map(follow, gradients, self.devices) if self.devices else gradients
        )

    def pullback(self, cotangents: Any) -> Any:
        types = [x.type for x in self.outputs]
        return self.pull(
            matching_leaves(cotangents, self.out_structure, types, "cotangents", "outputs")
        )

    def pushforward(self, *tangents: Any) -> Any:
        given = matching_leaves(tangents, self.structure, self.types, "tangents", "primals")
        given = list(map(follow, given, self.devices)) if self.devices else given
        reached = push_forward([node for node in self.nodes if node], dict(zip(self.leaves, given)))
        pairs = zip(self.nodes, self.outputs)
        return self.out_structure.unflatten(
            or_zeros(node and reached[node], x.type) for node, x in pairs
        )


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Evaluate `fun(*primals)`, and return `(output, pullback)`, followed by `aux` if `has_aux`.

    `pullback(cotangent)` gives a tuple with the cotangent of each primal.
    """
    recording = Recording(fun, *flatten_arrays(primals), has_aux)
    return recording.value(), recording.pullback, *recording.aux


def linearize(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Evaluate `fun(*primals)`, and return `(output, pushforward)`, followed by `aux` if `has_aux`.

    `pushforward(*tangents)` gives what `jvp` would, without evaluating `fun` again.
    """
    recording = Recording(fun, *flatten_arrays(primals), has_aux)
    return recording.value(), recording.pushforward, *recording.aux


def chosen_arguments(
    transform: str, fun: Function, args: Any, kwargs: Any, argnums: Any, allow_int: bool = False
) -> tuple[Function, list[Array], tree.Structure]:
    """`fun` as a function of the arguments in `argnums` alone, and those arguments' leaves."""
    positions = positions_of(argnums, len(args), "argnums")
    leaves, structure = flatten_arrays(tuple([args[position] for position in positions]))
    for number, leaf in enumerate(leaves):
        if not leaf.type.inexact and not allow_int:
            alone = [with_arguments([()] * len(args), [p], [args[p]]) for p in positions]
            names = [name for each in alone for name in leaf_names(fun, each, {})]
            raise not_inexact(transform, leaf.type, f"`{names[number]}`")
    return lambda *given: fun(*with_arguments(args, positions, given), **kwargs), leaves, structure


def check_holomorphic(transform: str, holomorphic: bool, inputs: Any, outputs: Any) -> None:
    if holomorphic and any(x.dtype.kind != "c" for x in (*inputs, *outputs)):
        raise located(
            TypeError, f"{transform} with holomorphic=True needs complex inputs and outputs."
        )


def _value_and_grad(
    fun: Function,
    args: Any,
    kwargs: Any,
    argnums: Any,
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool,
) -> Any:
    partial, leaves, structure = chosen_arguments("grad", fun, args, kwargs, argnums, allow_int)
    recording = Recording(partial, leaves, structure, has_aux)
    if recording.out_structure.kind is not None:
        problem = f"grad needs a function that returns a scalar, not {recording.out_structure}."
        raise located(TypeError, problem, "To return more than the loss, pass has_aux=True.")
    (value,) = recording.outputs
    if value.shape:
        raise located(
            TypeError,
            f"grad needs a function that returns a scalar, but this one returned {value.type}.",
            "Reduce the output with sum or mean, or use jacrev or vjp for a whole Jacobian.",
        )
    check_holomorphic("grad", holomorphic, leaves, [value])
    if value.dtype.kind != "f" and not holomorphic:
        advice = (
            ["For a holomorphic function, pass holomorphic=True."] if value.type.inexact else []
        )
        problem = (
            f"grad needs a real floating-point output, but the function returned {value.type}."
        )
        raise located(NotDifferentiableError, problem, *advice)
    gradients = recording.pull([filled(value.type, 1)])
    return (value, *recording.aux) if has_aux else value, (
        gradients if isinstance(argnums, Sequence) else gradients[0]
    )


def _grad(fun: Function, args: Any, kwargs: Any, argnums: Any, has_aux: bool, *rest: bool) -> Any:
    value, gradient = _value_and_grad(fun, args, kwargs, argnums, has_aux, *rest)
    return (gradient, value[1]) if has_aux else gradient


def value_and_grad(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[Parameters, tuple[Any, Any]]:
    """Like `grad`, but giving `(value, gradient)`, or `((value, aux), gradient)`."""
    return Transformed(_value_and_grad, fun, argnums, has_aux, holomorphic, allow_int)


def grad(
    fun: Callable[Parameters, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[Parameters, Any]:
    """Make the function that gives the gradient of a scalar-valued `fun`.

    Args:
        argnums: The positional argument, or a tuple of them, to differentiate by. Each may be a
            tree, and its gradient has the same structure, shapes and dtypes.
        has_aux: `fun` returns `(value, aux)`, and the new function `(gradient, aux)`.
        holomorphic: `fun` maps complex to complex and is promised to be holomorphic.
        allow_int: Give zeros for integer and boolean leaves instead of raising.
    """
    return Transformed(_grad, fun, argnums, has_aux, holomorphic, allow_int)
