"""Runs the scripts. As a program, under paddlepaddle 1.8.5, it records Paddle's own numbers."""

import json
import re
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPTS = [HERE.parents[1] / "examples" / "fluid_regression.py", *sorted(HERE.glob("scripts/*.py"))]
RECORDED = HERE / "recorded.json"


def run(script, package):
    """What a script's `main` returns from fixed weights, with its imports changed to `package`."""
    source = re.sub(r"\b(fgrad\.compat|paddle)\.fluid\b", package, script.read_text())
    names = {"__name__": script.stem}
    exec(compile(source, str(script), "exec"), names)
    fluid = names["fluid"]
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():  # noqa: SIM117
        with fluid.scope_guard(fluid.Scope()):
            return [float(f"{float(number):.7g}") for number in names["main"]()]


def _outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception:
        return None


def record():
    import cases
    import paddle
    from paddle import fluid

    found = {script.name: run(script, "paddle.fluid") for script in SCRIPTS}
    # Programs come first: after an error in dygraph mode, Paddle may stay in that mode.
    for mode, train in [
        (cases.in_program, cases.train_in_program),
        (cases.in_dygraph, cases.train_in_dygraph),
    ]:
        for text in cases.OPTIMIZERS:
            found[f"{train.__name__}: {text}"] = train(fluid, text)
        for text in cases.MISTAKES:
            try:
                mode(fluid, text, False)
            except Exception as error:
                found[f"{mode.__name__}: {text}"] = type(error).__name__
            else:
                raise AssertionError(f"Paddle accepts {text}")
        # Paddle runs a few in one mode only, and gives a few a gradient in one mode only.
        for text in cases.EXPRESSIONS:
            found[text] = max(found.get(text, []), _outcome(mode, fluid, text) or [], key=len)
    assert all(found.values()), [text for text in found if not found[text]]
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items()]
    RECORDED.write_text(f'{{"paddle": "{paddle.__version__}",\n' + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    record()
