"""Data parallelism for modules: a replica on each rank, and gradients averaged by `backward`."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.core.capture import current_capture
from fgrad.core.cells import Flag, is_capturing
from fgrad.core.conversion import filled
from fgrad.core.errors import located
from fgrad.distributed.collectives import all_gather, broadcast, pmean
from fgrad.distributed.world import size
from fgrad.facade.history import AfterBackward, notes_of
from fgrad.facade.modes import no_grad
from fgrad.facade.modules.module import Module
from fgrad.facade.sparse import SparseRows

# What a rank says of a gradient. Of a sparse one, it says how many rows it has.
_ABSENT, _DENSE = -1, -2


class DataParallel(Module):
    """Runs `module` as one of the ranks' replicas, which all start as rank 0's.

    Each `backward` that reaches its parameters ends by setting their `grad` to the mean over the
    ranks and, with `broadcast_buffers`, its buffers to rank 0's. A forward pass sends nothing.
    """

    def __init__(self, module: Module, *, broadcast_buffers: bool = True) -> None:
        if not isinstance(module, Module):
            raise located(TypeError, f"expected a module, got {type(module).__name__}.")
        super().__init__()
        self.module, self.training = module, module.training
        self._replica = _Replica(module, broadcast_buffers)
        if size() > 1:
            _copy_from_first([*module.named_parameters(), *module.named_buffers()])
            self._replica.attach()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if size() > 1:  # Parameters may have been added or converted, or the whole model copied.
            if capture := current_capture():
                capture.outside(self._replica.attach)
            self._replica.attach()
        return self.module(*args, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """In the block, gradients add up on each rank. The next `backward` averages all of it."""
        before, self._replica.is_paused = self._replica.is_paused, True
        try:
            yield
        finally:
            self._replica.is_paused = before


class _Replica:
    """Apart from the wrapper, since setting a module's attribute would make `jit` compile again."""

    is_paused = Flag()

    def __init__(self, module: Module, broadcast_buffers: bool) -> None:
        self.module, self.broadcast_buffers, self.is_paused = module, broadcast_buffers, False

    def attach(self) -> None:
        hook: Any = AfterBackward(weakref.WeakMethod(self.synchronize))
        for parameter in self.module.parameters():
            x = parameter._current()
            if x._leaf is None and x._node is None and x._type.inexact:
                x.requires_grad_().requires_grad_(False)  # It may be thawed later.
            if x._leaf is not None and hook not in (notes := notes_of(x._leaf)).hooks:
                notes.hooks = (*notes.hooks, hook)
                x._rewire()

    def synchronize(self) -> None:
        if self.is_paused:
            return
        parameters = {name: x for name, x in self.module.named_parameters() if x.requires_grad}
        gradients = {name: x.grad for name, x in parameters.items()}
        if not is_capturing():  # Compiled code is fixed before it can ask the other ranks.
            gradients = _made_alike(gradients, parameters)
        sparse = {name: x for name, x in gradients.items() if isinstance(x, SparseRows)}
        dense = {name: x for name, x in gradients.items() if x is not None and name not in sparse}
        for name, mean in pmean(dense).items():
            parameters[name].grad = mean
        for name, (indices, values, shape) in _gathered(sparse):
            rows = values.reshape(-1, *shape[1:]) / size()
            parameters[name].grad = SparseRows(indices.reshape(-1), rows, shape)
        if self.broadcast_buffers and (buffers := list(self.module.named_buffers())):
            _copy_from_first(buffers)


def _copy_from_first(members: Iterable[tuple[str, Any]]) -> None:
    named = dict(members)
    with no_grad():
        for name, value in broadcast({name: x.array for name, x in named.items()}).items():
            named[name].data.assign(value)


def _gathered(sparse: dict[str, SparseRows]) -> list[tuple[str, tuple[Any, Any, Any]]]:
    stacks = all_gather(sparse) if sparse else {}
    return [(name, (x.indices, x.values, x.shape)) for name, x in stacks.items()]


def _made_alike(gradients: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    """Gradients of the same types on all ranks. One that no rank has is left out."""
    gradients = {name: _merged(x) if type(x) is SparseRows else x for name, x in gradients.items()}
    own = [
        _ABSENT if x is None else len(x.indices) if type(x) is SparseRows else _DENSE
        for x in gradients.values()
    ]
    everyones = np.asarray(all_gather({"gradients": np.array(own, np.int64)})["gradients"]).T
    alike = {}
    for (name, x), counts in zip(gradients.items(), everyones.tolist()):
        like = parameters[name].array_type
        if _DENSE in counts:
            alike[name] = filled(like, 0) if x is None else x
            if type(x) is SparseRows:
                alike[name] = x.to_dense()
        elif max(counts) != _ABSENT:
            nothing = filled(like.with_shape((0, *like.shape[1:])), 0)
            alike[name] = _padded(x or SparseRows(fnp.zeros(0, int), nothing, like.shape), counts)
    return alike


def _merged(x: SparseRows) -> SparseRows:
    """Each row once, or else gathering what was gathered before would multiply the rows."""
    indices, places = np.unique(np.asarray(x.indices), return_inverse=True)
    values = SparseRows(fnp.asarray(places), x.values, (len(indices), *x.shape[1:])).to_dense()
    return SparseRows(fnp.asarray(indices), values, x.shape)


def _padded(x: SparseRows, counts: list[int]) -> SparseRows:
    """With zeros added to row 0, up to the greatest count."""
    widths = [(0, max(counts) - len(x.indices))] + [(0, 0)] * (len(x.shape) - 1)
    return SparseRows(fnp.pad(x.indices, widths[0]), fnp.pad(x.values, widths), x.shape)
