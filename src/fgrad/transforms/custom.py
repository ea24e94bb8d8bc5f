"""Functions with a derivative rule of the user's own: `custom_jvp` and `custom_vjp`.

On known values the rule runs as plain Python, so it may branch or call a black box. Under `jit`
and `vmap` the function and its rule are traced, by `custom_rules`.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from fgrad.core import tree
from fgrad.core.array import EAGER, Array, Trace, Tracer
from fgrad.core.conversion import as_array, borrow
from fgrad.core.errors import located
from fgrad.core.graph import Node, Tape
from fgrad.core.staging import StagingTrace, stage
from fgrad.core.tracing import STATE, call, top_trace
from fgrad.primitives.elementwise import Masked, convert
from fgrad.transforms.cotangents import bare, dense, finished
from fgrad.transforms.custom_rules import closure_error, masked_shares, staged_call, transposed_call
from fgrad.transforms.flags import Flags, chosen, present, spread
from fgrad.transforms.forward import ForwardTrace, matching_leaves, or_zeros
from fgrad.transforms.splitting import defer_slopes, split_program
from fgrad.transforms.tape import Derivative, LinearMap, TapeTrace, output_nodes
from fgrad.transforms.wrapper import Wrapper, flatten_arrays, positions_of, with_arguments

Function = Callable[..., Any]


class _Call:
    """One call of a custom function, seen as a function of a flat list of arrays."""

    def __init__(self, custom: _Custom, args: Sequence[Any]) -> None:
        self.function, self.rules = custom.__wrapped__, custom.rules
        self.name = getattr(custom, "__name__", "a custom function")
        static = sorted(positions_of(custom.nondiff_argnums, len(args), "nondiff_argnums"))
        self.positions = [position for position in range(len(args)) if position not in static]
        self.static = [args[position] for position in static]
        self.template = with_arguments(args, self.positions, [None] * len(args))
        self.structure = tree.flatten(tuple(args[position] for position in self.positions))[1]
        self.out_structure = tree.LEAF

    def arguments(self, leaves: Sequence[Array]) -> list[Any]:
        return with_arguments(self.template, self.positions, self.structure.unflatten(leaves))

    def flat(self, result: Any) -> list[Array]:
        outputs, self.out_structure = flatten_arrays(result)
        return outputs

    def primal(self, *leaves: Array) -> list[Array]:
        return self.flat(self.function(*self.arguments(leaves)))

    def pair(self, result: Any, wanted: str) -> Any:
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise located(TypeError, f"the rule of {self.name} must return a pair {wanted}.")
        return result

    def jvp(
        self, leaves: Sequence[Array], tangents: Sequence[Any]
    ) -> tuple[list[Array], list[Any]]:
        """Outputs and tangents. None stands for a zero tangent."""
        raise NotImplementedError

    def vjp(self, leaves: Sequence[Array], tracked: Flags) -> tuple[list[Array], Derivative, Any]:
        """Outputs, and the derivative and residuals of their node on the tape."""
        raise NotImplementedError


class _JvpCall(_Call):
    def jvp(
        self, leaves: Sequence[Array], tangents: Sequence[Any]
    ) -> tuple[list[Array], list[Any]]:
        given = [or_zeros(tangent, x.type) for tangent, x in zip(tangents, leaves)]
        result = self.rules[0](*self.static, *map(self.structure.unflatten, (leaves, given)))
        value, tangent = self.pair(result, "(output, tangent)")
        outputs = self.flat(value)
        types = [x.type for x in outputs]
        return outputs, matching_leaves(tangent, self.out_structure, types, "tangents", "outputs")

    def vjp(self, leaves: Sequence[Array], tracked: Flags) -> tuple[list[Array], Derivative, Any]:
        with StagingTrace("custom_jvp") as trace:
            tangents = [trace.new_input(x.type.strong) for x in chosen(leaves, tracked)]
            outputs, changes = self.jvp(leaves, spread(tangents, tracked))
            program, captured = trace.finish([*outputs, *changes])
        unknown = (False,) * len(captured) + (True,) * len(tangents)
        split = split_program(
            program, unknown, (False,) * len(outputs) + (True,) * len(outputs), defer_slopes
        )
        if any(split.out_unknown[: len(outputs)]):
            raise located(TypeError, f"the output of {self.name}'s rule depends on the tangents.")
        results = call(split.known, captured)
        derivative = LinearMap(split.unknown, len(split.residuals))
        return results[: len(outputs)], derivative, list(map(bare, results[len(outputs) :]))


class _VjpCall(_Call, Derivative):
    def forward(self, leaves: Sequence[Array]) -> tuple[list[Array], Any]:
        self.types = [x.type for x in leaves]
        value, residuals = self.pair(self.rules[0](*self.arguments(leaves)), "(output, residuals)")
        outputs = self.flat(value)
        self.out_types = [x.type.strong for x in outputs]
        # The caller's NumPy arrays are copied, so that a later write cannot reach the gradient.
        return outputs, tree.map_leaves(
            lambda x: as_array(x) if hasattr(x, "dtype") else x, residuals
        )

    def backward(self, residuals: Any, cotangents: Sequence[Array]) -> list[Array | None]:
        result = self.rules[1](*self.static, residuals, self.out_structure.unflatten(cotangents))
        if not isinstance(result, (tuple, list)) or len(result) != len(self.positions):
            problem = (
                f"the backward rule of {self.name} must return a tuple of {len(self.positions)}."
            )
            raise located(TypeError, problem, "Give one cotangent, or None, for each argument.")
        zeros = self.structure.unflatten(self.types)
        shares = [
            None if x is None else as_array(x) for x in tree.broadcast_prefix(tuple(result), zeros)
        ]
        for share, type in zip(shares, self.types):
            if share is not None and share.shape != type.shape:
                problem = f"the backward rule of {self.name} gave {share.type} for a {type}."
                raise located(TypeError, problem, "A cotangent has the shape of its argument.")
        return [
            None if x is None else convert(x, type.dtype) for x, type in zip(shares, self.types)
        ]

    def jvp(
        self, leaves: Sequence[Array], tangents: Sequence[Any]
    ) -> tuple[list[Array], list[Any]]:
        outputs, residuals = self.forward(leaves)
        nonzero = present(tangents)
        return outputs, self.tangents(residuals, nonzero, chosen(tangents, nonzero))

    def vjp(self, leaves: Sequence[Array], tracked: Flags) -> tuple[list[Array], Derivative, Any]:
        outputs, residuals = self.forward(leaves)
        return outputs, self, (residuals, tracked)

    def pull(self, residuals: Any, cotangent: Any) -> Sequence[Any]:
        arrived = {0: cotangent} if len(self.out_types) == 1 else cotangent
        cotangents = [
            or_zeros(finished(arrived[number]) if number in arrived else None, type)
            for number, type in enumerate(self.out_types)
        ]
        shares = chosen(self.backward(residuals[0], cotangents), residuals[1])
        if not all(isinstance(x, Masked) for x in arrived.values()):
            return [None if share is None else bare(share) for share in shares]
        masks = {number: borrow(dense(x.mask)) for number, x in arrived.items()}
        rule = None
        # Where some elements count and others do not, it matters whether the rule mixes them.
        if any(isinstance(x, Tracer) or x.value.any() != x.value.all() for x in masks.values()):
            with contextlib.suppress(Exception):  # It is a black box, which may mix them.
                rule = stage(self.dense_backward(*residuals), self.out_types, self.name).program
        return [
            x and Masked(bare(x.value), bare(x.mask))
            for x in masked_shares(shares, masks, rule, len(self.out_types))
        ]

    def push(self, residuals: Any, tangents: Sequence[Any]) -> Any:
        results = self.tangents(residuals[0], residuals[1], tangents)
        return results[0] if len(results) == 1 else results

    def dense_backward(self, residuals: Any, tracked: Flags) -> Function:
        def backward(*cotangents: Array) -> list[Array]:
            return chosen(map(or_zeros, self.backward(residuals, cotangents), self.types), tracked)

        return backward

    def tangents(self, residuals: Any, tracked: Flags, given: Sequence[Any]) -> list[Array]:
        tangents = list(map(or_zeros, given, chosen(self.types, tracked)))
        return transposed_call(self.dense_backward(residuals, tracked), self.out_types, tangents)


def _on_tape(trace: TapeTrace, one: _Call, leaves: Sequence[Any]) -> list[Array]:
    tracked = tuple([x.owner is trace for x in leaves])
    outputs, derivative, residuals = one.vjp([trace.untrack(x) for x in leaves], tracked)
    _check_closure(trace, one, outputs)
    node = Node(derivative, residuals, [x.node for x in chosen(leaves, tracked)])
    nodes = [node] if len(outputs) == 1 else output_nodes(node, len(outputs))
    return [
        trace.track(bare(x), x.type, n if x.type.inexact else None) for x, n in zip(outputs, nodes)
    ]


def _check_closure(trace: Trace, one: _Call, outputs: Sequence[Array]) -> None:
    if any(x.owner.level >= trace.level for x in outputs):
        raise closure_error(one.name)


class _Custom(Wrapper):
    call_kind: type[_Call]

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        super().__init__(fun)
        self.nondiff_argnums = tuple(nondiff_argnums)
        self.rules: tuple[Function, ...] = ()

    def recipe(self) -> tuple[Any, ...]:
        return type(self), (self.__wrapped__, self.nondiff_argnums), {"rules": self.rules}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self.rules:
            kind = type(self).__name__
            raise located(
                AttributeError, f"this {kind} function has no rule: call def{kind[-3:]} first."
            )
        if kwargs or getattr(self.__wrapped__, "__defaults__", None):
            bound = inspect.signature(self.__wrapped__).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise located(
                    TypeError, "a function with a custom rule has no keyword-only arguments."
                )
            args = bound.args
        one = self.call_kind(self, args)
        leaves = flatten_arrays([args[position] for position in one.positions])[0]
        trace = top_trace(leaves)
        if trace is EAGER:
            outputs = one.primal(*leaves)
        elif isinstance(trace, TapeTrace) and not STATE.abstract:
            outputs = _on_tape(trace, one, leaves)
        elif isinstance(trace, ForwardTrace) and not STATE.abstract:
            values, tangents = one.jvp(*trace.unpair(leaves))
            _check_closure(trace, one, values)
            outputs = list(map(trace.pair, values, tangents))
        else:
            direct = (
                isinstance(trace, Tape) and not STATE.abstract and trace.call_custom(one, leaves)
            )
            outputs = direct or staged_call(one.name, one.primal, one.jvp, leaves)
        return one.out_structure.unflatten(outputs)


class custom_jvp(_Custom):
    """Decorate a function to give it a forward-mode rule, from which reverse mode is derived.

    The arguments in `nondiff_argnums` may be any Python values; the rule receives them first.
    """

    call_kind = _JvpCall

    def defjvp(self, jvp: Function) -> Function:
        """Set the rule, `jvp(primals, tangents) -> (output, tangent)`, linear in the tangents."""
        self.rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """Set one rule for each argument: `(tangent, output, *primals) -> its share`."""
        if self.nondiff_argnums:
            raise located(TypeError, "defjvps cannot be used with nondiff_argnums.", "Use defjvp.")

        def rule(primals: Any, tangents: Any) -> Any:
            out = self(*primals)
            shares = [jvp(tangent, out, *primals) for jvp, tangent in zip(jvps, tangents) if jvp]
            return out, tree.map_leaves(
                lambda x, *rest: sum(rest, or_zeros(None, x.type)), out, *shares
            )

        self.defjvp(rule)


class custom_vjp(_Custom):
    """Decorate a function to give it a reverse-mode rule.

    Forward mode works too if the backward rule is linear in its cotangent. The arguments in
    `nondiff_argnums` may be any Python values; the backward rule receives them first.
    """

    call_kind = _VjpCall

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Set `fwd(*args) -> (output, residuals)` and `bwd(residuals, cotangent) -> cotangents`."""
        self.rules = (fwd, bwd)
