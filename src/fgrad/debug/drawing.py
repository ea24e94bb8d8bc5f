"""Drawings of a program, and of a variable's history."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fgrad.core.errors import located
from fgrad.core.graph import Node
from fgrad.core.ir import Atom, Equation, Literal, Program, subprograms
from fgrad.debug.layout import Box, as_svg
from fgrad.facade.history import GradFn
from fgrad.facade.holder import Holder
from fgrad.transforms.signatures import Call

# Nobody can read more, and the lines of a graph can grow as the square of its nodes.
_MOST_NODES = 1000


class Drawing:
    """A picture that notebooks show inline. `svg` is its text."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self.svg = as_svg(boxes)

    def _repr_svg_(self) -> str:
        return self.svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a file whose name ends in `.svg`."""
        if Path(path).suffix.lower() != ".svg":
            raise located(ValueError, f"a drawing is saved as .svg, not as {Path(path).name!r}.")
        Path(path).write_text(self.svg, encoding="utf-8")

    def __repr__(self) -> str:
        return "<fgrad drawing: show it in a notebook, or call save('name.svg')>"


def _check_size(count: int, advice: str) -> None:
    if count > _MOST_NODES:
        raise located(ValueError, f"a drawing holds at most {_MOST_NODES} nodes.", advice)


def _constant(literal: Literal) -> str:
    value = literal.uniform_value()
    if value is None:
        return f"<{literal.type}>"
    return f"{value:.6g}" if literal.type.inexact else str(value)


def _input_names(equation: Equation, count: int) -> list[str]:
    """What the inputs of a loop's body are."""
    if "constants" not in equation.params:
        return []
    constants = equation.params["constants"]
    carries = equation.params.get("carries", count - constants)
    sizes = {"constant": constants, "carry": carries, "row": count - constants - carries}
    return [f"{name} {number}" for name, size in sizes.items() for number in range(size)]


def _equation_box(equation: Equation, makers: Mapping[Atom, Box]) -> Box:
    title, options, graphs = equation.primitive.name, [], []
    if any(isinstance(x, Literal) for x in equation.inputs):
        operands = [_constant(x) if isinstance(x, Literal) else "·" for x in equation.inputs]
        title += f"({', '.join(operands)})"
    for name, value in equation.params.items():
        programs = subprograms({name: value})
        for number, program in enumerate(programs):
            boxes = _program_boxes(program, _input_names(equation, len(program.inputs)))
            graphs.append((name if program is value else f"{name}[{number}]", boxes))
        if not programs and not callable(value) and name not in ("constants", "carries"):
            options.append(f"{name}={value}")
    types = ", ".join(str(var.type) for var in equation.outputs)
    lines = [line for line in (title, ", ".join(options), types) if line]
    kind = "nested" if graphs else "effect" if equation.has_effect else "operation"
    parents = [makers[x] for x in equation.inputs if x in makers]
    return Box(kind, lines, parents, graphs, str(equation.source or ""))


def _program_boxes(program: Program, names: Sequence[str]) -> list[Box]:
    names = [*names, *(f"input {n}" for n in range(len(names), len(program.inputs)))]
    boxes = [Box("input", [name, str(var.type)]) for name, var in zip(names, program.inputs)]
    makers: dict[Atom, Box] = dict(zip(program.inputs, boxes))
    for equation in program.equations:
        boxes.append(_equation_box(equation, makers))
        makers.update(dict.fromkeys(equation.outputs, boxes[-1]))
    for number, atom in enumerate(program.outputs):
        detail = _constant(atom) if isinstance(atom, Literal) else str(atom.type)
        parents = [makers[atom]] if atom in makers else []
        boxes.append(Box("output", [f"output {number}", detail], parents))
    return boxes


def draw_ir(fun: Any, /, *args: Any, **kwargs: Any) -> Drawing:
    """Draw the program that `fun(*args, **kwargs)` traces to, or a result of `make_ir`.

    Every argument is traced; bind static ones first, with `functools.partial`.
    """
    if isinstance(fun, Program) and not args and not kwargs:
        program, names = fun, []
    elif callable(fun):
        call = Call(fun, args, kwargs, ())
        staged = call.stage("draw_ir")[0]
        program, names = staged.program, ["closed over"] * len(staged.captured) + call.names()
    else:
        problem = "draw_ir takes a function and its arguments, or a program alone."
        raise located(TypeError, problem, "For a variable's history, use draw_tape.")
    count = len(program.inputs) + len(program.outputs) + sum(1 for _ in program.walk())
    _check_size(count, "Draw a part of the function, or write its Python loops with scan.")
    return Drawing(_program_boxes(program, names))


def _node_of(x: Any) -> Node | None:
    return x._current()._node if isinstance(x, Holder) else None


def draw_tape(variable: Any, names: Any = ()) -> Drawing:
    """Draw the operations that `variable.backward()` would go through.

    `names` labels variables: it is a dict from name to variable, or `model.named_parameters()`.
    """
    last = _node_of(variable)
    if last is None:
        problem = "draw_tape needs a variable that requires grad: nothing else has a history."
        raise located(TypeError, problem, "For a function, use draw_ir.")
    labels = {GradFn(node): str(name) for name, x in dict(names).items() if (node := _node_of(x))}
    reached, frontier = {GradFn(last)}, [GradFn(last)]
    while frontier:
        new = {parent for parent, _ in frontier.pop().next_functions} - reached
        reached |= new
        frontier += new
        _check_size(len(reached), "Draw fewer steps, or detach() the older ones.")
    boxes: dict[GradFn, Box] = {}
    for each in sorted(reached, key=lambda each: -each.node.order):
        derivative, leaf = each.node.derivative, each.node.residuals
        if derivative is None:
            x = leaf() if callable(leaf) else None
            titles = [labels.get(each, "variable")]
            types = [] if x is None else [x._type]
        else:
            titles = [*([labels[each]] if each in labels else []), each.name().strip("_")]
            types = derivative.linear.output_types if hasattr(derivative, "linear") else []
        kind = "input" if derivative is None else "output" if each == GradFn(last) else "operation"
        parents = [boxes[parent] for parent, _ in each.next_functions]
        boxes[each] = Box(kind, [*titles, *map(str, types[:3])], parents)
    return Drawing(list(boxes.values()))
