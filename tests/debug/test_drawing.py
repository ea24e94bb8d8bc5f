"""Drawings of programs and of the tape."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import fgrad
from fgrad import debug, nn

SVG = "{http://www.w3.org/2000/svg}"


def texts(element):
    return [text.text for text in element.iter(f"{SVG}text")]


def parsed(drawing):
    return ElementTree.fromstring(drawing._repr_svg_().encode())


def frames(group):
    """The corners of each framed picture directly inside a group, and that picture."""
    for child in group.findall(f"{SVG}g"):
        x, y = map(float, re.findall(r"-?\d+", child.get("transform")))
        rect = child.find(f"{SVG}rect")
        if rect is not None:
            yield x, y, x + float(rect.get("width")), y + float(rect.get("height")), child


def recurrent(params, xs):
    def step(state, x):
        new = np.tanh(params["w"] @ state + x)
        return fgrad.cond(new.sum() > 0, lambda: new, lambda: np.exp(new)), None

    return fgrad.scan(step, np.zeros(2), xs)[0].sum()


def test_bodies_are_drawn_inside_their_loops():
    root = parsed(debug.draw_ir(recurrent, {"w": np.eye(2)}, np.ones((5, 2))))
    groups = {texts(g)[0].split("(")[0]: texts(g) for g in root.iter(f"{SVG}g")}
    assert {"params['w']", "xs"} <= groups.keys() and "xs" not in groups["scan"]
    assert {"carry 0", "tanh", "exp"} <= set(groups["scan"])
    assert "exp" in groups["branches[0]"] and "exp" not in groups["branches[1]"]


def test_no_boxes_overlap():
    program = fgrad.make_ir(fgrad.grad(recurrent))({"w": np.eye(2)}, np.ones((5, 2)))
    groups = [list(frames(g)) for g in parsed(debug.draw_ir(program)).iter(f"{SVG}g")]
    assert sum(map(len, groups)) > len(list(program.walk()))
    for a, b in (pair for group in groups for pair in itertools.combinations(group, 2)):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_the_tape_shows_each_operation_once():
    layer = nn.Linear(2, 3)
    hidden = np.tanh(layer(np.ones((4, 2), "float32")))
    found = texts(parsed(debug.draw_tape((hidden * hidden[0]).sum(), layer.named_parameters())))
    assert {"weight", "bias", "float32[3,2]", "sum"} <= set(found) and found.count("tanh") == 1


def test_names_stay_text(tmp_path):
    x = fgrad.Variable(1.0, requires_grad=True)
    drawing = debug.draw_tape(x + 1, {'<b>"a" & é\0\ud800': x})
    drawing.save(tmp_path / "tape.svg")
    assert '<b>"a" & é\ufffd\ufffd' in texts(ElementTree.parse(tmp_path / "tape.svg").getroot())
    with pytest.raises(ValueError, match="saved as"):
        drawing.save(tmp_path / "tape.png")


def test_what_cannot_be_drawn_is_refused():
    total = x = fgrad.Variable(1.0, requires_grad=True)
    for _ in range(2000):
        total = total * x
    with pytest.raises(ValueError, match="at most 1000"):
        debug.draw_tape(total)
    with pytest.raises(TypeError, match="requires grad"):
        debug.draw_tape(x.detach())
