"""A loop program as text."""

from collections import Counter
from collections.abc import Iterator

from fgrad.compiler.loops.expressions import Expression, describe
from fgrad.compiler.loops.foreign import ForeignCall
from fgrad.compiler.loops.statements import (
    Block,
    Call,
    Control,
    Group,
    Kernel,
    Routine,
    Seek,
    Statement,
    roots_of,
)


def title(statement: Statement) -> str:
    """One line that says what a statement is."""
    if isinstance(statement, Kernel):
        schedule = statement.schedule
        loops = [
            f"i{p}<{statement.extents[p]}"
            + (f" by {schedule.steps[p]}" if p in schedule.steps else "")
            + " vector" * (p == schedule.vector)
            + " rows" * (p == statement.split)
            for p in (schedule.order if schedule else ())
            if schedule
        ]
        return f"{'product' if statement.is_product else 'kernel'}({', '.join(loops)})"
    if isinstance(statement, Group):
        return (
            f"group({statement.rows} rows in blocks of {statement.block}, {statement.parts} parts)"
        )
    if isinstance(statement, Call):
        name = (
            statement.name if isinstance(statement, ForeignCall) else statement.equation.primitive
        )
        return f"{list(statement.outputs)} = {name}{list(statement.inputs)}"
    if isinstance(statement, Routine):
        return f"{statement.name}{statement.buffers}"
    if isinstance(statement, Seek):
        action = f"row {statement.step} of" if statement.step else "free"
        return f"{action} tape{list(statement.tape.buffers)}"
    if isinstance(statement, Control):
        return f"{statement.kind} {statement.scalar or ''}" + f" in {statement.steps}" * (
            statement.kind == "for"
        )
    return f"swap{statement.pair}"


def lines_of(block: Block) -> Iterator[str]:
    for statement in block:
        source = getattr(statement, "source", None)
        yield title(statement) + (f"  # {source}" if source else "")
        inner: list[str] = []
        if isinstance(statement, Kernel):
            inner = _kernel_lines(statement)
        elif isinstance(statement, Group):
            inner = list(lines_of(statement.kernels))
        elif isinstance(statement, Control):
            for number, each in enumerate(statement.blocks):
                inner += ["--"] * bool(number) + list(lines_of(each))
        yield from (f"  {line}" for line in inner)


def _kernel_lines(kernel: Kernel) -> list[str]:
    uses = Counter(
        [*roots_of(kernel.stores), *(argument for x in kernel.nodes for argument in x.arguments)]
    )
    texts: dict[Expression, str] = {}
    lines: list[str] = []
    for x in kernel.nodes:
        texts[x] = describe(x, texts.__getitem__)
        if x.work and (uses[x] > 1 or len(texts[x]) > 70):
            lines.append(f"v{len(lines)} = {texts[x]}")
            texts[x] = f"v{len(lines) - 1}"
    for store in kernel.stores:
        sign = (
            "="
            if store.combine is None
            else "+="
            if store.combine == "add"
            else f"{store.combine}="
        )
        place = ", ".join(texts[x] for x in store.index)
        lines.append(f"{store.buffer}[{place}] {sign} {texts[store.value]}")
    return lines


def outline(block: Block, indent: str = "") -> Iterator[tuple[Statement, str]]:
    """Each statement with its title, indented as it is nested, and what it writes."""
    for statement in block:
        text = indent + title(statement)
        if isinstance(statement, Kernel):
            text += (
                f" -> {', '.join(dict.fromkeys(store.buffer.name for store in statement.stores))}"
            )
            text += f"  # {statement.source}" * (statement.source is not None)
        yield statement, text
        nested = (
            [statement.kernels]
            if isinstance(statement, Group)
            else getattr(statement, "blocks", ())
        )
        for inner in nested:
            yield from outline(inner, indent + "  ")
