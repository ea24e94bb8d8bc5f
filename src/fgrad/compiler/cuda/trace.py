"""The trace of one GPU, to which every operation on its arrays comes in the end."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fgrad.compiler import simplified
from fgrad.compiler.cuda import driver
from fgrad.compiler.cuda.library import Rule, download, runs_on_cupy, upload
from fgrad.compiler.cuda.placement import Place, place_of, results_on_gpu
from fgrad.core.array import Array
from fgrad.core.devices import GPUS, DeviceArray, DeviceTrace
from fgrad.core.errors import located
from fgrad.core.ir import Atom, Literal, Program, dependents, derivation, drop_dead_code
from fgrad.core.types import BOOL, array_type

Runner = Callable[[Sequence[Any]], Sequence[Any]]
_opening = threading.Lock()


def gpu_trace(index: int | None) -> DeviceTrace:
    """Of the GPU with this number, or else of the current one."""
    cupy = driver.load_cupy(index)
    index = cupy.cuda.runtime.getDevice() if index is None else index
    with _opening:
        if f"cuda:{index}" not in GPUS:
            GPUS[f"cuda:{index}"] = _CudaTrace(cupy, index)
    return GPUS[f"cuda:{index}"]


class _CudaTrace(DeviceTrace):
    """All work goes to the GPU's default stream, which keeps it in order across threads."""

    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__(f"cuda:{index}")
        self.cupy, self.index, self.device = cupy, index, cupy.cuda.Device(index)
        with self.device, cupy.cuda.Stream.null:
            self.anchor = DeviceArray(self, upload(cupy, np.False_), array_type((), BOOL))

    def download(self, value: Any) -> Any:
        with self.device, self.cupy.cuda.Stream.null:
            return download(value)

    def call(self, program: Program, operands: Sequence[Any]) -> list[Array]:
        for x in operands:
            if type(x) is DeviceArray and x.owner is not self:
                problem = "expected all arrays to be on the same device, but found"
                advice = f'Move one of them, with x.to("{self.name}").'
                raise located(RuntimeError, f"{problem} {self.name} and {x.owner.name}.", advice)
        run, on_gpu = _plan(program, self, tuple(map(place_of, operands)))
        with self.device, self.cupy.cuda.Stream.null:
            return [
                DeviceArray(self, upload(self.cupy, x), type) if stays else Array(download(x), type)
                for x, type, stays in zip(
                    run([x.value for x in operands]), program.output_types, on_gpu
                )
            ]


@derivation
def _plan(
    program: Program, gpu: _CudaTrace, places: tuple[Place, ...]
) -> tuple[Runner, list[bool]]:
    on_gpu, is_jitted = results_on_gpu(program, places, gpu.name), program.compiler is not None
    program = simplified(program)
    if not is_jitted and all(map(runs_on_cupy, program.equations)):
        rules = [Rule(gpu.cupy, equation) for equation in program.equations]
        return partial(_on_cupy, program, rules), on_gpu
    # What the host can compute and keep, such as the count of steps, never visits the GPU.
    touched = dependents(program.equations, [x for x, p in zip(program.inputs, places) if p])
    given = {*program.inputs}
    wanted = {x: stays for x, stays in zip(program.outputs, on_gpu) if type(x) is not Literal}
    computed = [x for x in wanted if x not in given]
    on_host = [x for x in computed if not (wanted[x] or x in touched or program.has_effect)]
    parts: list[tuple[Program, Runner]] = []
    if on_host:
        part = _part(program, on_host)
        parts.append((part, lambda values: part.run(*values)))
    if len(on_host) < len(computed) or program.has_effect:
        from fgrad.compiler.cuda.executable import Executable  # Importing llvmlite takes a while.

        apart = set(on_host)
        rest = _part(program, [x for x in computed if x not in apart])
        with gpu.device, gpu.cupy.cuda.Stream.null:
            parts.append((rest, Executable(rest, gpu.cupy, gpu.index, keeps_memory=is_jitted)))

    def run(values: Sequence[Any]) -> Sequence[Any]:
        known: dict[Atom, Any] = dict(zip(program.inputs, values))
        for each, runner in parts:
            known.update(zip(each.outputs, runner([known[x] for x in each.inputs])))
        return _read(known, program.outputs)

    return run, on_gpu


def _part(program: Program, outputs: Sequence[Atom]) -> Program:
    """What some outputs need, of the equations and of the inputs."""
    part = drop_dead_code(program.replace(outputs=outputs))
    used = {x for equation in part.equations for x in equation.inputs}
    return part.replace(inputs=[x for x in program.inputs if x in used])


def _read(known: dict[Atom, Any], atoms: Sequence[Atom]) -> list[Any]:
    return [x.value if isinstance(x, Literal) else known[x] for x in atoms]


def _on_cupy(program: Program, rules: Sequence[Rule], values: Sequence[Any]) -> Sequence[Any]:
    known: dict[Atom, Any] = dict(zip(program.inputs, values))
    for rule in rules:
        known.update(zip(rule.equation.outputs, rule(_read(known, rule.equation.inputs))))
    return _read(known, program.outputs)
