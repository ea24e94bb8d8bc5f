"""From the IR to a loop program: one kernel for each value that has to be in memory."""

import itertools
from collections.abc import Sequence

from fgrad.compiler.loops import arrays, linalg, reductions
from fgrad.compiler.loops.access import Machine
from fgrad.compiler.loops.elementwise import lower_elementwise
from fgrad.compiler.loops.expressions import (
    Expression,
    affine,
    at,
    axes_of,
    bounded,
    compute,
    constant,
    load,
    loads_in,
)
from fgrad.compiler.loops.foreign import FOREIGN_RULES
from fgrad.compiler.loops.scope import Scope, Shared, whole
from fgrad.compiler.loops.statements import (
    Block,
    Buffer,
    Call,
    Control,
    Kernel,
    LoopProgram,
    Seek,
    Site,
    Store,
    Tape,
)
from fgrad.core.ir import Atom, Equation, Program, Var
from fgrad.core.types import BOOL, INT64, array_type
from fgrad.primitives.control import parts
from fgrad.primitives.sweeps import plan_sweeps

Strides = tuple[tuple[int, ...] | None, ...]
_UPDATES = ("update_slice", "scatter")
_RULES = {**arrays.RULES, **reductions.RULES, **linalg.RULES}


def lower(program: Program, machine: Machine, strides: Strides = ()) -> LoopProgram:
    """`strides` gives, in elements, those of each argument that is not in C order."""
    shared = Shared(machine)
    inputs = [shared.buffer(type, True, "x", external=True) for type in program.input_types]
    outputs = [shared.buffer(type, True, "y", external=True) for type in program.output_types]
    values = [
        load(buffer, [affine(zip(axes_of(type.shape), steps))])
        if steps
        else whole(buffer, type.shape)
        for buffer, type, steps in itertools.zip_longest(inputs, program.input_types, strides)
    ]
    body = _block(shared, program, values, outputs)
    return LoopProgram(tuple(inputs), tuple(outputs), body, tuple(shared.sites))


def _block(
    shared: Shared, program: Program, inputs: Sequence[Expression], results: Sequence[Buffer]
) -> Block:
    """Statements that leave a program's outputs in `results`."""
    scope = Scope(shared, program, inputs)
    scope.destinations = dict(zip(program.outputs, results))
    # A result that a run of updates makes in place must start in its own buffer.
    updates = {e.outputs[0]: e.inputs[0] for e in program.equations if e.primitive.name in _UPDATES}
    for result, base in reversed(updates.items()):
        if result in scope.destinations and base in updates and scope.uses[base] == 1:
            scope.destinations[base] = scope.destinations.pop(result)
    _lower_equations(scope, program)
    # One output may lie in another's buffer, if it was made there by updating that one in place.
    _write_all(scope, program.outputs, results)
    return tuple(scope.statements)


def _write_all(scope: Scope, atoms: Sequence[Atom], buffers: Sequence[Buffer]) -> None:
    """Write values to their buffers as if all at once, although they may read those buffers."""
    pending = [
        (atom, buffer) for atom, buffer in zip(atoms, buffers) if scope.holder(atom) is not buffer
    ]
    overwritten = {buffer for _, buffer in pending}
    scope.destinations.clear()
    for atom, _ in pending:
        if any(x.data in overwritten for x in loads_in([scope[atom]])):
            scope.copy(atom)
    for atom, buffer in pending:
        scope.write(buffer, scope[atom], atom.type.shape)


def _lower_equations(scope: Scope, program: Program) -> None:
    machine = scope.shared.machine
    for equation in program.equations:
        primitive, scope.source = equation.primitive, equation.source
        if machine.prefers_call and machine.prefers_call(equation):
            _call(scope, equation)
        elif primitive.name in _CONTROL:
            _CONTROL[primitive.name](scope, equation)
        elif primitive in FOREIGN_RULES:
            FOREIGN_RULES[primitive](scope, equation)
        elif primitive.may_fail and not all(var.type.size for var in equation.outputs):
            _call(scope, equation)
        elif equation.has_effect or any(var.type.size for var in equation.outputs):
            value, rule = None, _RULES.get(primitive.name)
            if rule is not None:
                value = rule(scope, *equation.outputs, *equation.inputs, **equation.params)
            elif primitive.elementwise:
                value = lower_elementwise(scope, equation)
            if value is None or (value.operation == "ufunc" and not machine.has_ufunc_loops):
                _call(scope, equation)
            else:
                scope.define(equation.outputs[0], value)
        scope.uses.subtract(set(equation.inputs))


def _define_all(scope: Scope, variables: Sequence[Var], buffers: Sequence[Buffer]) -> None:
    for var, buffer in zip(variables, buffers):
        scope.assign(var, whole(buffer, var.type.shape))


def _call(scope: Scope, equation: Equation) -> None:
    inputs = tuple(map(scope.contiguous, equation.inputs))
    outputs = tuple(scope.new_buffer(var, flat=True) for var in equation.outputs)
    scope.statements.append(Call(equation, inputs, outputs))
    _define_all(scope, equation.outputs, outputs)


def _loop_state(
    scope: Scope, equation: Equation, carries: int
) -> tuple[list[Buffer], list[Expression]]:
    """The carry's buffers, and the expressions of the constants and the carry inside the loop."""
    fixed, initial, xs = parts(equation.inputs, equation.params["constants"], carries)
    for atom in fixed:
        if scope[atom].work:
            scope.stored(atom)
    state = []
    for position, (atom, result) in enumerate(zip(initial, equation.outputs)):
        scope.destinations.pop(result, None)  # So that the loop is free to swap its buffers.
        state.append(
            scope.writable(
                atom, result, [*fixed, *initial[position + 1 :], *xs, *initial[:position]]
            )
        )
    _define_all(scope, equation.outputs, state)
    return state, [scope[atom] for atom in (*fixed, *equation.outputs[:carries])]


def _step(
    scope: Scope, body: Program, inputs: Sequence[Expression], state: Sequence[Buffer]
) -> Scope:
    inner = Scope(scope.shared, body, inputs)
    inner.owned.update(state)
    _lower_equations(inner, body)
    return inner


def _scan(scope: Scope, equation: Equation) -> None:
    body, length, carries = (equation.params[name] for name in ("body", "length", "carries"))
    state, inputs = _loop_state(scope, equation, carries)
    if not length:
        return
    counter = scope.shared.buffer(array_type((), INT64))
    step = bounded(whole(counter, ()), length)
    for x in equation.inputs[len(inputs) :]:
        inputs.append(
            at(
                scope.stored(x) if scope[x].work > 4 else scope[x],
                [step, *axes_of(x.type.shape[1:])],
            )
        )
    inner = _step(scope, body, inputs, state)
    stacks = [scope.new_buffer(var, flat=True) for var in equation.outputs[carries:]]
    for stack, y in zip(stacks, body.outputs[carries:]):
        shape = y.type.shape
        inner.run(
            shape, [Store(stack, stack.place([step, *axes_of(shape)], (length, *shape)), inner[y])]
        )
    _write_all(inner, body.outputs[:carries], state)
    steps = range(length)[:: -1 if equation.params["reverse"] else 1]
    scope.statements.append(
        Control("for", (tuple(inner.statements),), counter, steps, state=tuple(state))
    )
    _define_all(scope, equation.outputs[carries:], stacks)


def _while(scope: Scope, equation: Equation) -> None:
    body = equation.params["body"]
    state, inputs = _loop_state(scope, equation, len(body.outputs))
    verdict = scope.shared.buffer(array_type((), BOOL))
    test = _block(scope.shared, equation.params["test"], inputs, [verdict])
    inner = _step(scope, body, inputs, state)
    _write_all(inner, body.outputs, state)
    scope.statements.append(
        Control("while", (test, tuple(inner.statements)), verdict, state=tuple(state))
    )


def _sweeps(scope: Scope, equation: Equation) -> None:
    """A while loop that counts its steps, and then a loop over as many for each later sweep."""
    shared, params = scope.shared, equation.params
    state, inputs = _loop_state(scope, equation, len(equation.outputs))
    sweeps = plan_sweeps(params["body"], params["constants"], params["phases"])
    rows = {
        var: shared.buffer(var.type, True, "r", external=True)
        for sweep in sweeps
        for var in sweep.writes
    }
    problem = "no memory is left for the tape of a while_loop's gradient, at step {}."
    site = shared.site(Site(MemoryError, problem, equation.source))
    tapes = [Tape(tuple(rows[var] for var in sweep.writes), site) for sweep in sweeps]
    fixed, carry = parts(inputs, params["constants"])
    count, zero = shared.buffer(array_type((), INT64)), constant(0, INT64)
    for sweep, own in zip(sweeps, tapes):
        is_first = sweep is sweeps[0]
        step = count if is_first else shared.buffer(array_type((), INT64))
        verdict, position = shared.buffer(array_type((), BOOL)), whole(step, ())
        direction = constant(-1 if sweep.backwards else 1, INT64)
        start = compute("add", INT64, whole(count, ()), direction) if sweep.backwards else zero
        scope.write(step, start, ())
        if is_first:
            test = _block(shared, params["test"], inputs, [verdict])
        else:
            end = direction if sweep.backwards else whole(count, ())
            store = Store(verdict, (), compute("not_equal", BOOL, position, end))
            test = (Kernel((), (store,)),)
        buffers = [state[place] for place in sweep.carries]
        recorded = [whole(rows[var], var.type.shape) for var in sweep.reads]
        operands = [*fixed, *(carry[place] for place in sweep.carries), *recorded]
        inner = _step(scope, sweep.step, operands, buffers)
        stepped, written = parts(sweep.step.outputs, len(buffers))
        for var, buffer in zip(written, own.buffers):
            inner.write(buffer, inner[var], var.type.shape)
        _write_all(inner, stepped, buffers)
        inner.write(step, compute("add", INT64, position, direction), ())
        used = {rows[var] for var in (*sweep.reads, *sweep.writes)}
        seeks = [Seek(t, step, t is own) for t in tapes if not used.isdisjoint(t.buffers)]
        blocks = test, (*seeks, *inner.statements)
        scope.statements.append(Control("while", blocks, verdict, state=tuple(buffers)))
    scope.statements += [Seek(tape, None) for tape in tapes if tape.buffers]


def _branches(scope: Scope, equation: Equation) -> None:
    """A switch; or a checkpoint, which waits for all its operands so as to run late."""
    is_switch = equation.primitive.name == "switch"
    index = scope.contiguous(equation.inputs[0]) if is_switch else None
    inputs = [scope.stored(x) if scope[x].work else scope[x] for x in equation.inputs[is_switch:]]
    results = [scope.new_buffer(var, flat=True) for var in equation.outputs]
    blocks = tuple(_block(scope.shared, body, inputs, results) for body in equation.subprograms())
    operands = frozenset(x.data for x in loads_in(inputs))
    scope.statements.append(
        Control("switch" if is_switch else "block", blocks, index, waits_for=operands)
    )
    _define_all(scope, equation.outputs, results)


_CONTROL = {
    "scan": _scan,
    "while": _while,
    "sweeps": _sweeps,
    "switch": _branches,
    "checkpoint": _branches,
}
