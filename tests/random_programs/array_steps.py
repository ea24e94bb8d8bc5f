"""Steps that apply one array function."""

import math

from judges import magnitude
from random_programs.builder import (
    DTYPES,
    EXTENTS,
    MOST_ELEMENTS,
    has_axes,
    is_smooth,
    is_summable,
    step,
)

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
    build.emit(f"{x}.transpose({tuple(build.shuffled(range(x.ndim)[::-1]))})", [x])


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
    return tuple(sorted(build.shuffled(range(x.ndim))[: build.integer(1, x.ndim)]))


def _summed(count, *operands):
    sizes = [max(1, x.magnitude) for x in operands]
    return operands, count * max(sizes), 8, count * math.prod(sizes)


@step(lambda x: x.ndim > 0 and is_summable(x), weight=3)
def total(build, x):
    axes, keep = _axes(build, x), build.choose(False, True)
    count = math.prod(x.shape[axis] for axis in axes)
    summed = build.emit(f"{x}.sum({axes}, keepdims={keep})", *_summed(count, x))
    if x.kind in "fc":
        # Down columns NumPy adds in order, so the judge's own error can exceed that bound.
        summed.error += magnitude(summed.array - x.array.sum(axes, "clongdouble", keepdims=keep))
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
        right = "".join(build.shuffled(shared + ["z"] * build.choose(1, 0)))
        out = [a for a in dict.fromkeys(left + right) if a not in shared or build.choose(0, 1)]
        out = "".join(build.shuffled(out))
        source = f"fnp.einsum('{left},{right}->{out}', {{}}, {{}})"
    if max(math.prod(extents[a] for a in labels) for labels in (right, out)) > MOST_ELEMENTS:
        return
    y = build.partner(x, shape=tuple(extents[a] for a in right), tame=x.kind in "fc")
    count = math.prod(extents[a] for a in left if a not in out)
    build.emit(source.format(x, y), *_summed(count, x, y))
