"""Where a program's results belong, given where its operands are, and which mixtures are errors.

A program that touches a GPU runs there as a whole. Scalars, constants, and integers such as
indices and random keys go along with it. Floating-point data on the CPU has to be moved by name.
"""

from collections.abc import Sequence
from enum import IntEnum

from fgrad.core.array import Array
from fgrad.core.conversion import compact
from fgrad.core.devices import DeviceArray
from fgrad.core.errors import located
from fgrad.core.ir import Atom, Program
from fgrad.core.types import ArrayType


class Place(IntEnum):
    ANYWHERE = 0
    HOST = 1
    GPU = 2


def _is_data(type: ArrayType) -> bool:
    return type.inexact and type.size > 1


def place_of(x: Array) -> Place:
    if type(x) is DeviceArray:
        return Place.GPU
    return Place.HOST if _is_data(x.type) and compact(x.value).size > 1 else Place.ANYWHERE


def results_on_gpu(program: Program, operands: Sequence[Place], gpu: str) -> list[bool]:
    places: dict[Atom, Place] = dict(zip(program.inputs, operands))
    for equation in program.equations:
        found = [places.get(atom, Place.ANYWHERE) for atom in equation.inputs]
        place, name = max(found, default=Place.ANYWHERE), equation.primitive.name
        if name == "transfer":
            place = Place.GPU if equation.params["to"] == gpu else Place.HOST
        elif place is Place.GPU and Place.HOST in found and not program.is_pullback:
            stray = equation.inputs[found.index(Place.HOST)].type
            if name != "accumulate":  # Shares of a derivative meet wherever they come from.
                raise located(
                    RuntimeError,
                    f"expected all arrays to be on the same device, but {name} was given one on "
                    f"{gpu} and a {stray} on cpu.",
                    f'Move one of them, with x.to("{gpu}") or x.cpu().',
                    source=equation.source,
                )
        for var in equation.outputs:
            places[var] = place if place is Place.GPU or _is_data(var.type) else Place.ANYWHERE
    found = [places.get(atom, Place.ANYWHERE) for atom in program.outputs]
    given = set(program.inputs)
    return [
        place is Place.GPU or (place is Place.ANYWHERE and _is_data(x.type) and x not in given)
        for x, place in zip(program.outputs, found)
    ]
