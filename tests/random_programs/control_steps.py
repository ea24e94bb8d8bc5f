"""Steps that loop, branch, map and differentiate."""

import math

from random_programs.builder import (
    MOST_ELEMENTS,
    is_smooth,
    step,
)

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
    # The number of steps is exact, so that rounding cannot change it, and differs between lanes.
    test = "lambda c: c[0] < 1.5 + y.ravel()[0]"
    open_ended = f"fgrad.while_loop({test}, lambda c: (c[0] + 1, {inner}(c[1], y)), (0, s))[1]"
    chosen = f"fgrad.cond(y.ravel()[0] > 0, {inner}, {outer}, s, y)"
    once = build.choose(
        f"{inner}(s, y)", looped, f"fgrad.checkpoint({inner})(s, y)", open_ended, chosen
    )
    function = f"fgrad.grad(lambda s, y: fnp.sin({outer}({once}, y)).sum())"
    forward = f"(lambda s, y: fgrad.jvp(lambda s: {function}(s, y), (s,), (y / 2,))[1])"
    reverse = f"fgrad.grad(lambda s, y: ({function}(s, y) * y).sum() / 2)"
    function = build.choose(function, function, function, forward, reverse)
    call = f"{f'fgrad.vmap({function})' if mapped else function}({x}, {y})"
    build.emit(call, [x], gain=1000, rounding=1000, scale=1)


def _is_small_and_smooth(x):
    return is_smooth(x) and 0 < x.size < 20_000 and x.magnitude < 4


def _emit_value_or_gradient(build, function, operands, count):
    """`function` sums up to `count` terms of ordinary size for each result or slope."""
    arguments, position = ", ".join(map(str, operands)), build.integer(-1, len(operands) - 1)
    if position >= 0:
        function = f"fgrad.grad(lambda *xs: fnp.sin(({function})(*xs)).sum(), {position})"
    build.emit(f"({function})({arguments})", operands, 1000 * count, 100, count)


@step(lambda x: _is_loop_state(x) and x.ndim > 0 and x.size > 0, weight=2)
def indexed_loop(build, x):
    """Reads and writes of one row, which the compiler wants to do in place."""
    y, n = build.partner(x, lambda y: y.exact, x.shape), x.shape[0]
    body = build.choose(
        "s.at[i].set(s[i - 1] + Y[i])",
        "s.at[i].set(s[-1 - i]).at[-1 - i].set(s[i])",
        "s.at[i].add(s[0]) - s",
        "s.at[0].set(Y[i]) * s[0]",
        "fgrad.cond(i % 2 == 0, lambda: s.at[i].set(Y[0]), lambda: s[::-1])",
        "fgrad.fori_loop(0, i, lambda j, t: t.at[j].set(t[j + 1] - s[j]), s)",
    )
    body = body.replace("Y", str(y))
    loop = f"(lambda s: fgrad.fori_loop(0, {min(n, 5)}, lambda i, s: {body}, s))"
    if build.choose(False, True):
        build.emit(f"fgrad.vmap({loop})(fnp.stack([{x}, {y}]))")
    else:
        build.emit(f"{loop}({x})")


@step(lambda x: _is_small_and_smooth(x) and x.ndim in (2, 3) and len(x.array) < 70, weight=3)
def recurrence(build, x):
    """A scan with matrix products, some of which can leave the loop."""
    width = build.choose(3, 1, 8, 17, 33)
    shapes = [(x.shape[-1], width), (width, width), (*x.shape[1:-1], width)]
    weights = [build.new_input(shape, x.dtype, tame=True) for shape in shapes]
    update = f"fnp.tanh(x @ u / {x.shape[-1]} + h @ {build.choose('w', 'w.T')} / {4 * width})"
    output = build.choose("h", "h.mean(-1)", "h @ u.T / len(w)", "(h * h).mean()")
    scanned = f"lambda h, x: ({update}, {output}), h, xs, reverse={build.choose(False, True)}"
    function = f"lambda xs, u, w, h: fgrad.scan({scanned})[{build.integer(0, 1)}]"
    _emit_value_or_gradient(build, function, [x, *weights], math.prod(x.shape[:-1]))


@step(lambda x: _is_small_and_smooth(x) and x.ndim > 0, weight=3)
def normalization(build, x):
    """Reductions whose results go back into the rows that they came from."""
    form = build.choose(
        "fnp.exp(x - x.max(A)) / fnp.exp(x - x.max(A)).sum(A)",
        "(x - x.mean(A)) / fnp.sqrt(x.var(A) + 1) * y",
        "fnp.log(fnp.exp(x + y).mean(A)).mean(0)",
        "(x * y).mean(A) * x.mean(0) + x.mean()",
        *["fnp.cos(x[:, None] - x[None]).mean(1) * y"] * (x.size * x.shape[0] < MOST_ELEMENTS),
    )
    form = form.replace("A", f"{build.integer(0, x.ndim - 1)}, keepdims=True")
    y = build.new_input(x.shape[build.integer(0, x.ndim) :], x.dtype, tame=True)
    _emit_value_or_gradient(build, f"lambda x, y: {form}", [x, y], x.size // y.size)


@step(lambda x: _is_small_and_smooth(x) and x.ndim == 3 and min(x.shape[1:]) > 2, weight=3)
def convolution(build, x):
    sizes = (build.choose(2, 1, 8, 17), x.shape[0], build.integer(1, 3), build.integer(1, 3))
    w = build.new_input(sizes, x.dtype, tame=True)
    options = f"stride={build.integer(1, 2)}, padding={build.integer(0, 2)}"
    function = f"lambda x, w: conv2d(fnp.stack([x, -x]), w, {options}) / {w.size // sizes[0]}"
    _emit_value_or_gradient(build, function, [x, w], math.prod(x.shape[1:]))
