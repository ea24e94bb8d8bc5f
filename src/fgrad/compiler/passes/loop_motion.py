"""Taking work out of loops: what is fixed, what nothing reads, and whole-sequence products."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fgrad.compiler.passes.rewrites import Sweep
from fgrad.core.ir import Atom, Equation, Program, Var
from fgrad.core.recomputing import free_variables
from fgrad.primitives.contraction import contract_p
from fgrad.primitives.control import checkpoint_p, parts, scan_p, stacked_type, switch_p
from fgrad.primitives.elementwise import accumulate


def _unused_label(params: dict[str, Any]) -> int:
    return min([0, *params["left"], *params["right"]]) - 1


def move_out_of_loop(loop: Equation, sweep: Sweep) -> Sequence[Atom]:
    """Add a scan or a while loop to the sweep, with what can run once placed around it."""
    body, constants = loop.params["body"], loop.params["constants"]
    outer: dict[Atom, Atom] = dict(zip(body.inputs[:constants], loop.inputs))
    once, each_step = [], []
    fixed = set(outer)
    for equation in body.equations:
        # A loop may take no step, so nothing that can fail is run ahead of it.
        safe = not (equation.primitive.may_fail or equation.has_effect or equation.subprograms())
        if safe and all(atom in fixed or not isinstance(atom, Var) for atom in equation.inputs):
            once.append(equation)
            fixed.update(equation.outputs)
        else:
            each_step.append(equation)
    read = {*body.outputs, *(atom for equation in each_step for atom in equation.inputs)}
    hoisted = [var for equation in once for var in equation.outputs if var in read]
    ahead = Program(body.inputs[:constants], once, hoisted)
    params = {**loop.params, "constants": constants + len(hoisted)}
    params["body"] = Program([*hoisted, *body.inputs], each_step, body.outputs)
    if "test" in params:
        params["test"] = params["test"].replace(
            inputs=[*(Var(v.type) for v in hoisted), *params["test"].inputs]
        )
    inputs = (*sweep.inline(ahead, loop.inputs[:constants], loop.source), *loop.inputs)
    loop = loop._replace(inputs=inputs, params=params)
    if loop.primitive is not scan_p or params["length"] < 2:
        return sweep.append(loop)
    return _sum_products_afterwards(_multiply_rows_ahead(loop, sweep), sweep)


def _can_stack(scan: Equation, rows: Sequence[Atom]) -> bool:
    """Whether keeping these for every step costs little beside what the scan keeps anyway."""
    constants, carries = scan.params["constants"], scan.params["carries"]
    kept = sum(
        x.type.nbytes for x in (*scan.inputs[constants + carries :], *scan.outputs[carries:])
    )
    return bool(scan.params["length"] * sum(x.type.nbytes for x in rows) <= max(4 * kept, 1 << 20))


def _multiply_rows_ahead(scan: Equation, sweep: Sweep) -> Equation:
    """A vector of xs times a fixed matrix, at each step, is one matrix product before the loop."""
    body = scan.params["body"]
    fixed, _, xs = parts(body.inputs, scan.params["constants"], scan.params["carries"])
    outer: dict[Atom, Atom] = dict(zip(body.inputs, scan.inputs))
    kept, rows, stacks = [], [], []
    for equation in body.equations:
        stepped = [atom in xs and atom.type.ndim == 1 for atom in equation.inputs]
        if (
            equation.primitive is contract_p
            and sum(stepped) == 1
            and any(x in fixed for x in equation.inputs)
            and _can_stack(scan, equation.outputs)
        ):
            time = (_unused_label(equation.params),)
            flags = zip(("left", "right", "out"), (*stepped, True))
            labels = {name: time * flag + equation.params[name] for name, flag in flags}
            stacks.append(
                sweep.apply(contract_p, *[outer[atom] for atom in equation.inputs], **labels)
            )
            rows += equation.outputs
        else:
            kept.append(equation)
    body = Program([*body.inputs, *rows], kept, body.outputs)
    return scan._replace(inputs=(*scan.inputs, *stacks), params={**scan.params, "body": body})


def _sum_products_afterwards(scan: Equation, sweep: Sweep) -> Sequence[Atom]:
    """A carry that only sums a product at each step, as a weight's gradient does, is one product
    of the stacked factors after the loop. That pays when the factors are smaller than the sum."""
    body, constants, carries = (scan.params[name] for name in ("body", "constants", "carries"))
    producers = {equation.outputs[0]: equation for equation in body.equations if equation.outputs}
    uses = Counter(
        [*body.outputs, *(atom for equation in body.equations for atom in equation.inputs)]
    )
    products: dict[int, Equation] = {}
    for position, (before, after) in enumerate(
        zip(body.inputs[constants:], body.outputs[:carries])
    ):
        total = producers.get(after)
        if (
            total
            and total.primitive is accumulate
            and before in total.inputs
            and uses[before] == uses[after] == 1
        ):
            product = producers.get(total.inputs[total.inputs[0] is before])
            if (
                product
                and product.primitive is contract_p
                and sum(x.type.size for x in product.inputs) < after.type.size
                and _can_stack(scan, product.inputs)
            ):
                products[position] = product
    stacked: dict[Atom, Atom] = dict(
        zip(body.inputs[constants + carries :], scan.inputs[constants + carries :])
    )
    factors = list(
        dict.fromkeys(x for each in products.values() for x in each.inputs if x not in stacked)
    )
    outputs = (*scan.outputs, *[Var(stacked_type(x.type, scan.params["length"])) for x in factors])
    params = {**scan.params, "body": body.replace(outputs=[*body.outputs, *factors])}
    results = list(sweep.append(scan._replace(outputs=outputs, params=params)))
    stacked.update(zip(factors, results[len(scan.outputs) :]))
    for position, product in products.items():
        time = (_unused_label(product.params),)
        labels = {
            **product.params,
            **{name: time + product.params[name] for name in ("left", "right")},
        }
        summed = sweep.apply(contract_p, *[stacked[x] for x in product.inputs], **labels)
        results[position] = sweep.apply(accumulate, scan.inputs[constants + position], summed)
    return results[: len(scan.outputs)]


def prune(program: Program) -> Program:
    """Remove what no output or effect depends on, down to single outputs of loops and branches.

    Runs before fusion, where a dead reader would force its operand into memory.
    """
    live = set(program.outputs)
    kept = []
    for equation in reversed(program.equations):
        if live.isdisjoint(equation.outputs) and not equation.has_effect:
            continue
        wanted = [var in live for var in equation.outputs]
        if "constants" in equation.params:
            equation = _pruned_loop(equation, wanted)
        elif equation.primitive in (switch_p, checkpoint_p) and not all(wanted):
            bodies = [
                prune(p.replace(outputs=_those(p.outputs, wanted))) for p in equation.subprograms()
            ]
            params = (
                {"branches": tuple(bodies)}
                if equation.primitive is switch_p
                else {"body": bodies[0]}
            )
            equation = equation._replace(outputs=_those(equation.outputs, wanted), params=params)
        live.update(equation.inputs)
        kept.append(equation)
    return program.replace(equations=kept[::-1])


def _those(items: Sequence[Any], flags: Sequence[bool]) -> tuple[Any, ...]:
    return tuple(item for item, flag in zip(items, flags) if flag)


def _pruned_loop(loop: Equation, wanted: list[bool]) -> Equation:
    params = dict(loop.params)
    body, constants, test = params["body"], params["constants"], params.get("test")
    carries = params.get("carries", len(body.outputs))
    tested = free_variables(test.equations, test.outputs) if test else set()
    always = [var in tested for var in (test or body).inputs]
    while True:  # A carry is needed if it is wanted, or if something that is needed reads it.
        smaller = prune(body.replace(outputs=_those(body.outputs, wanted)))
        read = free_variables(smaller.equations, smaller.outputs)
        needed = [flag or var in read for var, flag in zip(body.inputs, always)]
        carried = [a or b for a, b in zip(wanted[:carries], needed[constants:])]
        if carried == wanted[:carries]:
            break
        wanted[:carries] = carried
    needed[constants : constants + carries] = carried
    params["constants"] = sum(needed[:constants])
    params["body"] = smaller.replace(inputs=_those(body.inputs, needed))
    if test:
        params["test"] = test.replace(inputs=_those(test.inputs, needed))
    else:
        params["carries"] = sum(carried)
    if "phases" in params:
        params["phases"] = _those(params["phases"], carried)
    return loop._replace(
        inputs=_those(loop.inputs, needed), outputs=_those(loop.outputs, wanted), params=params
    )
