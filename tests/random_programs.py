"""A Hypothesis generator of random programs, written as Python source so that a failure can be
pasted into a file and run.

Each line is run uncompiled as it is drawn. Its value carries a bound on how far compiled code may
stray from it: zero for elementwise arithmetic and data movement, more after math functions and
sums. Only exact values feed steps that jump, such as comparisons.
"""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from judges import magnitude
from primitive_cases import EVERY_DTYPE, Sampler

HEADER = """\
import numpy as np
import fgrad
import fgrad.numpy as fnp
from fgrad.primitives.indexing import windows
from random_programs import data, indices
"""
DTYPES = ("float64", "float32") * 5 + ("int64", "int32") + EVERY_DTYPE
EXTENTS = (3, 2, 1, 4, 5, 7, 8, 16, 17, 33, 0, 67, 130)
LARGE_SHAPES = [(100_003,), (317, 331), (3, 40_001), (40_001, 3), (47, 48, 49)]
MOST_ELEMENTS = 500_000


def data(seed, shape, dtype, rough=False, layout="C"):
    values = Sampler(np.random.default_rng(seed), dtype, rough)(*shape)
    if layout == "strided" and shape:
        return np.repeat(values, 2, -1)[..., ::-2]
    return np.array(values, order="F" if layout == "F" else "C")


def indices(seed, extent, shape):
    return Sampler(np.random.default_rng(seed), "int64").index(extent, *shape)


@dataclass
class Value:
    name: str
    array: np.ndarray
    error: float = 0
    signed_zeros: bool = True  # Which of 0.0 and -0.0 a maximum returns is not specified.
    used: bool = False

    def __post_init__(self):
        self.shape, self.ndim, self.dtype = self.array.shape, self.array.ndim, self.array.dtype
        self.kind, self.size = self.dtype.kind, self.array.size
        self.magnitude = magnitude(self.array)
        self.exact = not self.error and self.signed_zeros
        self.tame = bool(np.isfinite(self.array).all()) and self.magnitude < 100

    def __str__(self):
        self.used = True
        return self.name


class Builder:
    def __init__(self, draw):
        self.draw, self.scope = draw, {}
        self.arguments, self.lines, self.values = {}, [], []
        exec(HEADER, self.scope)

    def choose(self, *options):
        return self.draw(st.sampled_from(options))

    def integer(self, low, high):
        return self.draw(st.integers(low, high))

    def argument(self, source):
        name = f"x{len(self.arguments)}"
        self.arguments[name] = source
        self.scope[name] = eval(f"fnp.asarray({source})", self.scope)
        return Value(name, np.asarray(self.scope[name]), used=True)

    def new_input(self, shape=None, dtype=None, tame=False):
        if shape is None and self.integer(0, 7) == 7:
            shape = self.choose(*LARGE_SHAPES)
        elif shape is None:
            shape = tuple(self.choose(*EXTENTS) for _ in range(self.choose(1, 2, 2, 3, 0)))
            shape = shape if math.prod(shape) < MOST_ELEMENTS else shape[1:]
        dtype = str(dtype or self.choose(*DTYPES))
        rough = not tame and "complex" not in dtype and self.choose(False, False, True)
        layout = self.choose("C", "C", "C", "F", "strided")
        seed = len(self.arguments)
        self.values.append(self.argument(f"data({seed}, {shape}, {dtype!r}, {rough}, {layout!r})"))
        return self.values[-1]

    def index(self, extent, shape):
        return self.argument(f"indices({len(self.arguments)}, {extent}, {shape})")

    def partner(self, x, accept=lambda y: True, shape=None, tame=False):
        """An earlier value or a new one, of the dtype of `x`, that broadcasts to `shape`."""
        if shape is None:
            shape = x.shape
            if self.choose(False, False, True):
                shape = tuple(self.choose(n, 1) for n in shape[self.integer(0, x.ndim) :])
        found = [y for y in self.values if (y.shape, y.dtype) == (shape, x.dtype) and accept(y)]
        found = [y for y in found if y.tame or not tame]
        return self.choose(*found[::-1], None) or self.new_input(shape, x.dtype, tame)

    def emit(self, source, operands=(), gain=1, rounding=0, scale=0, signed_zeros=True):
        """Add a line. Its operands' errors grow by `gain`, and it adds `rounding` units of the
        last place of `scale` or of its largest element."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {source}")
        try:
            with np.errstate(all="ignore"):
                exec(self.lines[-1], self.scope)
        except Exception as error:
            error.add_note(self.source([name]))
            raise
        array = np.asarray(self.scope[name])
        error = gain * sum(x.error for x in operands)
        if array.dtype.kind in "fc" and (error or rounding):
            info = np.finfo(array.dtype)
            unit = float(info.eps) * max(scale, magnitude(array)) + float(info.smallest_subnormal)
            error += max(rounding, 1) * unit
        signed_zeros = signed_zeros and all(x.signed_zeros for x in operands)
        self.values.append(Value(name, array, error, signed_zeros))
        return self.values[-1]

    def source(self, outputs):
        body = [*self.lines, f"return [{', '.join(outputs)}]"]
        lines = [f"def program({', '.join(self.arguments)}):", *(f"    {line}" for line in body)]
        return "\n".join([HEADER, *lines, f"arguments = [{', '.join(self.arguments.values())}]"])


STEPS = []


def step(accept=lambda x: True, weight=1):
    """Register a way to extend a program from a value that `accept` allows."""

    def register(function):
        STEPS.extend([(accept, function)] * weight)
        return function

    return register


def is_smooth(x):
    return x.kind == "f" and x.tame and x.dtype != np.float16


def is_summable(x):
    return x.kind in "biu" or (x.tame and x.dtype != np.float16)


def has_axes(x):
    return x.ndim > 0


# ---- elementwise


@step(lambda x: x.exact and x.kind != "c", weight=4)
def exact_binary(build, x):
    names = ["add", "multiply", "maximum", "minimum", "less", "equal", "greater_equal"]
    names += ["subtract", "divide", "floor_divide", "remainder"] * (x.kind != "b")
    names += ["bitwise_and", "bitwise_xor"] * (x.kind != "f") + ["copysign"] * (x.kind == "f")
    names += ["left_shift", "right_shift"] * (x.kind in "iu")
    name = build.choose(*names)
    # A NaN's sign is not specified, so copysign must not read it.
    y = build.partner(x, lambda y: y.exact, tame=name == "copysign")
    build.emit(f"fnp.{name}({x}, {y})", signed_zeros=x.kind != "f" or "imum" not in name)


@step(lambda x: x.exact and x.kind in "iuf", weight=2)
def exact_unary(build, x):
    forms = ["-X", "abs(X)", "X * 3 + 1", "X * X", "fnp.sign(X)", "X > 0", "X + 0", "X * 0"]
    if x.kind == "f":
        forms += ["fnp.sqrt(X)", "fnp.floor(X)", "fnp.rint(X)", "X / 3", "1 / X", "X - X"]
    build.emit(build.choose(*forms).replace("X", str(x)))


@step(lambda x: x.exact and x.kind != "c")
def convert(build, x):
    fits = x.kind != "f" or x.tame
    targets = [name for name in DTYPES if name[0] in "fcb" or (fits and name[0] == "i")]
    build.emit(f"{x}.astype({build.choose(*targets)!r})")


@step(lambda x: x.kind in "fc" and x.tame, weight=3)
def smooth_binary(build, x):
    y, operator = build.partner(x, tame=True), build.choose("+", "*", "-")
    gain, rounding = max(1, x.magnitude, y.magnitude), 4 * (x.kind == "c")
    build.emit(f"{x} {operator} {y}", [x, y], gain, rounding)


@step(is_smooth, weight=2)
def math_function(build, x):
    forms = ["fnp.tanh(X)", "fnp.sin(X)", "fnp.cos(X)", "fnp.exp(-abs(X))", "fnp.log(1 + abs(X))"]
    forms += ["fnp.log1p(abs(X))", "fnp.arctan(X)", "fnp.logaddexp(X, 0.5)"]
    build.emit(build.choose(*forms).replace("X", str(x)), [x], rounding=8, scale=1)


@step()
def where(build, x):
    y, flags = build.partner(x), build.new_input(x.shape[build.integer(0, x.ndim) :], "bool")
    build.emit(f"fnp.where({flags}, {x}, {y})", [x, y])


# ---- data movement


@step()
def reshape(build, x):
    shapes = [(x.size,), x.shape[::-1], (*x.shape, 1), (math.prod(x.shape[:2]), *x.shape[2:])]
    shapes += [(n, x.size // n) for n in (2, 3, 4) if x.size % n == 0]
    build.emit(f"{x}.reshape({build.choose(*shapes)})", [x])


@step(lambda x: x.ndim > 1)
def transpose(build, x):
    build.emit(f"{x}.transpose({tuple(build.draw(st.permutations(range(x.ndim)[::-1])))})", [x])


@step(lambda x: x.size < 5000 and x.ndim < 4)
def broadcast(build, x):
    axis = build.integer(0, x.ndim)
    shape = (*x.shape[:axis], build.choose(*EXTENTS[:10]), *x.shape[axis:])
    build.emit(f"fnp.broadcast_to(fnp.expand_dims({x}, {axis}), {shape})", [x])


def _key(build, x):
    forms = [":", "1:", ":-1", "::2", "::-1", "1:-1", "2::3", "-2::-2", "3:3"]
    return ", ".join(build.choose(*forms, *["0", "-1"] * (n > 0)) for n in x.shape)


@step(has_axes, weight=2)
def cut(build, x):
    build.emit(f"{x}[{_key(build, x)}]", [x])


@step(has_axes)
def update_slice(build, x):
    key = _key(build, x)
    y = build.partner(x, shape=eval(f"x[{key}].shape", {"x": x.array}))
    mode = build.choose("set", "add") if (x.tame and y.tame) else "set"
    build.emit(f"{x}.at[{key}].{mode}({y})", [x, y])


@step(lambda x: x.ndim > 0 and x.size < MOST_ELEMENTS // 4)
def pad(build, x):
    widths = [(build.integer(0, 2), build.integer(0, 2)) for _ in x.shape[:2]]
    widths += [(0, 0)] * (x.ndim - 2)
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths))
    key = ", ".join(f"{before}:{before + n}" for n, (before, _) in zip(x.shape, widths))
    base = f"fnp.full({shape}, {build.integer(0, 1)}, {x.dtype.name!r})"
    build.emit(f"{base}.at[{key}].set({x})", [x])


@step(has_axes)
def roll(build, x):
    build.emit(f"fnp.roll({x}, {build.choose(1, -1, 5)}, {build.integer(0, x.ndim - 1)})", [x])


@step(lambda x: x.ndim > 0 and x.size < MOST_ELEMENTS // 2)
def concatenate(build, x):
    axis = build.integer(0, x.ndim - 1)
    extent = build.choose(x.shape[axis], 1, min(3, x.shape[axis]), 0)
    y = build.partner(x, shape=(*x.shape[:axis], extent, *x.shape[axis + 1 :]))
    build.emit(f"fnp.concatenate([{x}, {y}], {axis})", [x, y])


def _index_key(build, x):
    axis = build.integer(0, x.ndim - 1)
    shapes = [(5,), (), (3, 2), (0,), (37,), (120_001,)]
    shape = build.choose(*[s for s in shapes if math.prod(s) * x.size <= 4e6 * x.shape[axis] / 8])
    arrays = [build.index(n, shape) for n in x.shape[axis : axis + build.choose(1, 1, 2)]]
    key = (slice(None),) * axis + tuple(index.array for index in arrays)
    return ", ".join([":"] * axis + list(map(str, arrays))), x.array[key].shape, math.prod(shape)


@step(lambda x: x.ndim > 0 and x.size > 0)
def gather(build, x):
    build.emit(f"{x}[{_index_key(build, x)[0]}]", [x])


@step(lambda x: x.ndim > 0 and x.size > 0)
def scatter(build, x):
    key, shape, count = _index_key(build, x)
    mode = build.choose("set", *["add"] * is_summable(x), *["max"] * (x.kind != "c" and x.exact))
    y = build.partner(x, lambda y: y.exact, shape, tame=mode == "add" and x.kind in "fc")
    options = {"rounding": 8, "scale": count * y.magnitude + x.magnitude} if mode == "add" else {}
    build.emit(f"{x}.at[{key}].{mode}({y})", [x, y], signed_zeros=mode != "max", **options)


@step(lambda x: x.ndim > 0 and x.shape[-1] > 4 and x.size < MOST_ELEMENTS // 3)
def sliding_windows(build, x):
    size, stride, dilation = build.integer(2, 3), build.integer(1, 3), build.integer(1, 2)
    build.emit(f"windows({x}, sizes=({size},), strides=({stride},), dilations=({dilation},))", [x])


# ---- reductions and products


def _axes(build, x):
    return tuple(sorted(build.draw(st.sets(st.integers(0, x.ndim - 1), min_size=1))))


def _summed(count, *operands):
    sizes = [max(1, x.magnitude) for x in operands]
    return operands, count * max(sizes), 8, count * math.prod(sizes)


@step(lambda x: x.ndim > 0 and is_summable(x), weight=3)
def total(build, x):
    axes, keep = _axes(build, x), build.choose(False, True)
    count = math.prod(x.shape[axis] for axis in axes)
    summed = build.emit(f"{x}.sum({axes}, keepdims={keep})", *_summed(count, x))
    if keep and x.kind in "fc" and build.choose(False, True):
        build.emit(f"{x} - {summed}", [x, summed])


@step(lambda x: x.ndim > 0 and x.size > 0 and x.kind != "c", weight=2)
def extremum(build, x):
    if x.exact and build.choose(False, True):
        name = build.choose("argmax", "argmin", "any", "all", "argsort")
        build.emit(f"{x}.{name}({build.integer(0, x.ndim - 1)})")
    else:
        call = (
            f"{build.choose('max', 'min')}({_axes(build, x)}, keepdims={build.choose(False, True)})"
        )
        build.emit(f"{x}.{call}", [x], signed_zeros=x.kind != "f")


@step(lambda x: x.ndim > 0 and is_summable(x))
def running_total(build, x):
    axis = build.integer(0, x.ndim - 1)
    build.emit(f"{x}.cumsum({axis})", *_summed(x.shape[axis], x))


@step(lambda x: 0 < x.ndim < 5 and is_summable(x), weight=3)
def contraction(build, x):
    left, extents = "abcd"[: x.ndim], dict(zip("abcd", x.shape))
    extents["z"] = build.choose(*[n for n in EXTENTS if n * x.size <= 8 * MOST_ELEMENTS])
    if build.choose(True, False):
        right, out = left[-1] + "z", left[:-1] + "z"
        source = "{} @ {}"
    else:
        shared = [label for label in left if build.choose(True, False)]
        right = "".join(build.draw(st.permutations(shared + ["z"] * build.choose(1, 0))))
        out = [a for a in dict.fromkeys(left + right) if a not in shared or build.choose(0, 1)]
        out = "".join(build.draw(st.permutations(out)))
        source = f"fnp.einsum('{left},{right}->{out}', {{}}, {{}})"
    if max(math.prod(extents[a] for a in labels) for labels in (right, out)) > MOST_ELEMENTS:
        return
    y = build.partner(x, shape=tuple(extents[a] for a in right), tame=x.kind in "fc")
    count = math.prod(extents[a] for a in left if a not in out)
    build.emit(source.format(x, y), *_summed(count, x, y))


# ---- control flow and transforms

# Functions of `s` and `y` that keep the type of `s`, and that compiled code must not change.
EXACT_BODIES = ["s * y + s", "s + 1", "fnp.where(s > y, s - y, s)", "y + s * 0"]
EXACT_BODIES_WITH_AXES = ["s[::-1] + y", "fnp.roll(s, 1, -1) - s", "s.at[1:].set(s[:-1])"]
SMOOTH_BODIES = ["fnp.sin(s) * y", "fnp.tanh(s + y)", "fnp.where(y > 0, s * s, y) / 8"]
SMOOTH_BODIES_WITH_AXES = [
    "fnp.sin(s) - fnp.cos(s).mean(-1, keepdims=True)",
    "fnp.sin(fnp.roll(s, 1, 0) - s[::-1])",
    "fnp.sin(s).at[1:].add(s[:-1] / 2)",
    "fnp.exp(fnp.sin(s)) / fnp.exp(fnp.sin(s)).sum(0)",
    "fnp.concatenate([fnp.cos(s[1::2]), s[::2]])",
]


def _exact_body(build, ndim):
    return build.choose(*EXACT_BODIES, *EXACT_BODIES_WITH_AXES * (ndim > 0))


def _is_loop_state(x):
    return x.exact and x.kind in "iuf" and x.size < MOST_ELEMENTS // 4


@step(_is_loop_state, weight=2)
def scan(build, x):
    ys = build.partner(x, lambda y: y.exact, (build.choose(3, 1, 0, 4), *x.shape))
    body = f"lambda s, y: ({_exact_body(build, x.ndim)}, {build.choose('s', 's * y', 'y')})"
    call = f"fgrad.scan({body}, {x}, {ys}, reverse={build.choose(False, True)})"
    build.emit(f"{call}[{build.integer(0, 1)}]")


@step(_is_loop_state)
def while_loop(build, x):
    y, limit = build.partner(x, lambda y: y.exact, x.shape), build.index(5, ())
    # Swapping the two states catches an update in place that comes too early.
    body = f"lambda i, s, y: (i + 1, {build.choose('y, ', '')}{_exact_body(build, x.ndim)}, y)[:3]"
    call = f"fgrad.while_loop(lambda c: c[0] < {limit}, lambda c: ({body})(*c), (-2, {x}, {y}))"
    build.emit(f"{call}[1]")


@step(_is_loop_state)
def branch(build, x):
    y = build.partner(x, lambda y: y.exact, x.shape)
    first, second = (f"lambda s, y: {_exact_body(build, x.ndim)}" for _ in range(2))
    if x.ndim and x.size and build.choose(False, True):
        first, second = (f"lambda s, y: {_exact_body(build, 0)}" for _ in range(2))
        mapped = f"fgrad.vmap(lambda i, s, y: fgrad.cond(i < 0, {first}, {second}, s, y))"
        build.emit(f"{mapped}({build.index(2, x.shape[:1])}, {x}, {y})")
    else:
        build.emit(f"fgrad.cond({build.index(2, ())} < 0, {first}, {second}, {x}, {y})")


@step(lambda x: is_smooth(x) and x.size > 0 and x.magnitude < 4, weight=4)
def derivative(build, x):
    mapped = x.ndim > 0 and build.choose(False, True)
    y = build.new_input(x.shape, x.dtype, tame=True)
    bodies = SMOOTH_BODIES + SMOOTH_BODIES_WITH_AXES * (x.ndim > mapped)
    inner, outer = (f"(lambda s, y: {build.choose(*bodies)})" for _ in range(2))
    looped = f"fgrad.fori_loop(0, 2, lambda i, s: {inner}(s, y), s)"
    once = build.choose(f"{inner}(s, y)", looped, f"fgrad.checkpoint({inner})(s, y)")
    function = f"fgrad.grad(lambda s, y: fnp.sin({outer}({once}, y)).sum())"
    call = f"{f'fgrad.vmap({function})' if mapped else function}({x}, {y})"
    build.emit(call, [x], gain=1000, rounding=1000, scale=1)


@dataclass(repr=False)
class RandomProgram:
    source: str
    outputs: list[Value]

    def __repr__(self):
        return f"\n{self.source}\nfgrad.jit(program)(*arguments)\n"


@st.composite
def programs(draw):
    build = Builder(draw)
    build.new_input()
    for _ in range(draw(st.sampled_from(range(1, 13)))):
        usable = [x for x in build.values if x.size <= MOST_ELEMENTS and x.ndim < 6]
        x = build.choose(*usable[-1:] * len(usable), *usable)
        build.choose(*[function for accept, function in STEPS if accept(x)])(build, x)
    outputs = [x for x in build.values[:-1] if not x.used or build.integer(0, 7) == 7]
    outputs.append(build.values[-1])
    return RandomProgram(build.source([x.name for x in outputs]), outputs)
