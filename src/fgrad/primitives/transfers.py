"""`transfer`: the same values on another device."""

from fgrad.core.primitive import Primitive
from fgrad.primitives.shapes import linear

# (x, anchor) -> x. The anchor is an array on the GPU in question, so it is that GPU's trace that
# runs the program. The trace finds these equations and moves the data; to all else they are copies.
transfer: Primitive = linear(
    "transfer",
    infer=lambda x, anchor, source, to: x,
    numpy=lambda x, anchor, source, to: x,
    transpose=lambda cotangent, x, anchor, source, to: [
        transfer(cotangent, anchor, source=to, to=source)
    ],
    batch=lambda _, x, anchor, **route: transfer(x, anchor, **route),
    is_identity=True,
)
