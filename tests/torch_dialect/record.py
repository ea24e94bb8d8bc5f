"""Runs the training scripts. As a program, it records real PyTorch's losses in losses.json."""

import json
import re
from pathlib import Path

import numpy as np

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.py"))
LOSSES = Path(__file__).with_name("losses.json")


def seeded(torch, model):
    rng = np.random.default_rng(1)
    with torch.no_grad():
        for _, parameter in sorted(model.named_parameters()):
            parameter.copy_(torch.from_numpy(rng.normal(0, 0.4, tuple(parameter.shape))))
    return model


def run(script, package, compiled=False):
    """The losses of a script, from seeded weights, with only its imports changed to `package`."""
    source = re.sub(r"(?m)^import torch$", "import torch as torch", script.read_text())
    source = re.sub(r"(?m)^(import|from) torch\b", rf"\1 {package}", source)
    names = {"__name__": script.stem}
    exec(compile(source, script, "exec"), names)
    torch = names["torch"]
    model = seeded(torch, names["build"]())
    return names["train"](model, torch.compile if compiled else lambda function: function)


if __name__ == "__main__":
    import torch

    losses = {script.stem: run(script, "torch") for script in SCRIPTS}
    LOSSES.write_text(json.dumps({"torch": torch.__version__, "losses": losses}, indent=1) + "\n")
