"""Every row of the table, judged by NumPy or SciPy, finite differences, a loop and its own
uncompiled result."""

import importlib
import inspect
import pkgutil
import zlib

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import fgrad as fg
from fgrad.numpy import composite
from functions.table import Row, all_rows

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = all_rows()
EXAMPLES = settings().max_examples // 3
ERRORS = (ValueError, TypeError, IndexError, ArithmeticError, RuntimeError)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, np.inf, -np.inf, np.nan]
STEP = 1e-6

LAYOUTS = {
    "C": np.copy,
    "Fortran": lambda x: np.copy(x, "F"),
    "reversed": lambda x: np.flip(np.flip(x).copy()) if x.ndim else x[()],
    "strided": lambda x: np.stack([x, x], -1)[..., 0],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder()),
    "fgrad": fg.numpy.asarray,
}


def rows(wanted=lambda row: True):
    return pytest.mark.parametrize("row", list(filter(wanted, ROWS)), ids=str)


def assert_same(got, want, tolerance=1, inputs=()):
    """Equal shapes and dtypes, and values within rounding of the narrowest float involved."""
    assert len(got) == len(want)
    for a, b in zip(map(np.asarray, got), map(np.asarray, want)):
        assert (a.shape, a.dtype.name) == (b.shape, b.dtype.name)
        if b.dtype.kind not in "fc":
            np.testing.assert_array_equal(a, b)
            continue
        epsilon = max(np.finfo(x.dtype).eps for x in (b, *inputs) if x.dtype.kind in "fc")
        error = (
            tolerance * float(epsilon) * (8 if epsilon > 1e-4 else 64 if epsilon > 1e-8 else 4096)
        )
        np.testing.assert_allclose(a, b, rtol=error, atol=error)


def typical(row, salt=0, dtype=None):
    """Arrays at which the function is smooth, in which all letters have different lengths."""
    rng = np.random.default_rng([zlib.crc32(str(row).encode()), salt])
    lengths = {letter: row.shortest + n for letter, n in zip(row.letters, (3, 4, 2, 5, 6, 7))}
    return rng, [
        data.draw(rng, lengths, dtype if dtype and dtype in data.dtypes else None)
        for data in row.data
    ]


def drawn_arrays(row, draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16), "seed"))
    length = st.sampled_from([row.shortest + n for n in (3, 2, 1, 0, 4)])
    lengths = {letter: draw(length, letter) for letter in row.letters}
    arrays = []
    for data in row.data:
        x = data.draw(rng, lengths, draw(st.sampled_from(data.dtypes), "dtype"))
        if data.special and x.dtype.kind == "f" and draw(st.booleans(), "special values"):
            x = np.where(rng.random(x.shape) < 0.6, rng.choice(SPECIAL, x.shape), x).astype(x.dtype)
        arrays.append(x)
    return arrays


@rows()
def test_values_dtypes_and_errors_match_the_reference(row):
    _, arrays = typical(row)
    assert_same(row.run(row.function, arrays), row.run(row.judge, arrays), row.tolerance, arrays)

    @settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
    )
    @given(st.data())
    def check(source):
        arrays = drawn_arrays(row, source.draw)
        layout = source.draw(st.sampled_from(list(LAYOUTS)), "layout")
        passed = list(map(LAYOUTS[layout], arrays))
        try:
            want = row.run(row.judge, arrays)
        except ERRORS as error:
            with pytest.raises(tuple(kind for kind in ERRORS if isinstance(error, kind))):
                row.run(row.function, passed)
            return
        got = row.run(row.function, passed)
        for x in passed:  # A later write to the caller's array must not reach the result.
            if isinstance(x, np.ndarray) and all(isinstance(y, fg.Array) for y in got):
                x[...] = 0
        assert_same(got, want, row.tolerance, arrays)

    if row.data:
        check()


@rows(lambda row: row.data and row.module == "fgrad.numpy")
def test_large_arrays_give_the_same_as_small_ones(row, monkeypatch):
    _, arrays = typical(row)
    want = row.run(row.function, arrays)
    monkeypatch.setattr(composite, "LARGE", 0)
    got = row.run(row.function, arrays)
    assert list(map(type, got)) == list(map(type, want))
    assert_same(got, want, row.tolerance)


@rows(
    lambda row: (
        row.data and row.module == "fgrad.numpy" and row.call is Row.call and not row.reference
    )
)
def test_lists_scalars_and_0_d_arrays_match_the_reference(row):
    _, arrays = typical(row)
    corners = [x[(0,) * x.ndim + (...,)] for x in arrays]
    for passed in ([x.tolist() for x in arrays], corners, [x.item() for x in corners]):
        try:
            want = row.run(row.judge, passed)
        except (*ERRORS, AttributeError):  # NumPy refuses these, and fgrad need not.
            continue
        assert_same(row.run(row.function, passed), want, row.tolerance, arrays)


def inexact_outputs(function):
    return lambda *xs: [y for y in function(*xs) if np.result_type(y).kind in "fc"]


def directions(rng, arrays):
    noise = lambda x: rng.standard_normal(np.shape(x))
    return [
        np.asarray(noise(x) + 1j * noise(x) if np.iscomplexobj(x) else noise(x), np.result_type(x))
        for x in arrays
    ]


def assert_is_slope(got, function, xs, dxs, tolerance):
    after, before = (function(*[x + h * dx for x, dx in zip(xs, dxs)]) for h in (STEP, -STEP))
    for slope, a, b in zip(got, after, before, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        defined = np.isfinite(a) & np.isfinite(b)
        want = ((a - b) / (2 * STEP))[defined]
        error = 1e-6 * tolerance * max(1, abs(want).max(initial=0), abs(a[defined]).max(initial=0))
        np.testing.assert_allclose(np.asarray(slope)[defined], want, rtol=0, atol=error)


def pairing(cotangents, tangents):
    return sum(np.sum(np.asarray(a) * np.asarray(b)).real for a, b in zip(cotangents, tangents))


def is_differentiable(row):
    return row.derivatives and any(d.dtypes[0] in "dD" and not d.fixed for d in row.data)


@rows(is_differentiable)
def test_derivatives_match_finite_differences(row):
    for dtype in [None, "D"] if any("D" in data.dtypes[1:] for data in row.data) else [None]:
        rng, arrays = typical(row, dtype=dtype)
        places = row.traced(arrays, "fc")
        xs = [arrays[n] for n in places]
        plain, own, judge = (
            inexact_outputs(row.partial(function, arrays, places))
            for function in (row.plain, row.function, row.judge)
        )
        dxs = directions(rng, xs)
        ys, forward = fg.jvp(plain, xs, dxs)
        if not ys:
            continue
        assert_is_slope(forward, judge, xs, dxs, row.tolerance)

        dys = directions(rng, ys)
        gradient = lambda *xs: fg.vjp(own, *xs)[1](dys)  # noqa: B023
        # Reverse mode is the transpose of forward mode: <dy, J dx> == <J^T dy, dx>.
        np.testing.assert_allclose(
            pairing(gradient(*xs), dxs), pairing(dys, forward), 1e-9 * row.tolerance, 1e-10
        )
        if row.derivatives > 1 and dtype is None:
            assert_is_slope(fg.jvp(gradient, xs, dxs)[1], gradient, xs, dxs, row.tolerance)


def is_traceable(row):
    return row.abstract and not all(data.fixed for data in row.data)


@rows(is_traceable)
def test_vmap_matches_a_loop(row):
    (_, arrays), (_, others) = typical(row), typical(row, salt=1)
    traced = row.traced(arrays)
    for places in dict.fromkeys([tuple(traced), tuple(traced[:1]), tuple(traced[-1:])]):
        function = row.partial(row.function, arrays, places)
        lanes = [function(*[lane[n] for n in places]) for lane in (arrays, others)]
        mapped = row.partial(row.plain, arrays, places) if len(places) == len(traced) else function
        got = fg.vmap(mapped, in_axes=-1)(*[np.stack([arrays[n], others[n]], -1) for n in places])
        want = [np.stack([np.asarray(a), np.asarray(b)]) for a, b in zip(*lanes)]
        assert_same(got, want, row.tolerance)


@rows(is_traceable)
def test_compiled_values_and_gradients_match_uncompiled(row):
    _, arrays = typical(row)
    traced, inexact = row.traced(arrays), row.traced(arrays, "fc")

    def both(*xs):
        given = dict(zip(traced, xs))
        current = [given.get(n, x) for n, x in enumerate(arrays)]
        values = row.run(row.function, current)
        if not is_differentiable(row):
            return values
        function = inexact_outputs(row.partial(row.function, current, inexact))
        ys, pullback = fg.vjp(function, *[current[n] for n in inexact])
        return [*values, *pullback(directions(np.random.default_rng(0), ys))]

    xs = [arrays[n] for n in traced]
    assert_same(fg.jit(both)(*xs), both(*xs), row.tolerance)


def public_functions(namespace, path):
    """Those that fgrad defines, in a module, its submodules and objects such as `stats.norm`."""
    names = getattr(namespace, "__all__", None) or [n for n in dir(namespace) if n[0] != "_"]
    for name in names:
        member = getattr(namespace, name)
        owner = member.__name__ if inspect.ismodule(member) else getattr(member, "__module__", "")
        if inspect.isclass(member) or not str(owner).startswith(("fgrad", "functools")):
            continue
        if callable(member):
            yield f"{path}.{name}", member
        else:
            yield from public_functions(member, f"{path}.{name}")


def test_every_public_function_has_a_row():
    scipy = importlib.import_module("fgrad.scipy")
    names = [f"fgrad.scipy.{module.name}" for module in pkgutil.iter_modules(scipy.__path__)]
    # The solvers take functions, which a row cannot draw. They have tests of their own.
    names = [name for name in names if not name.endswith((".integrate", ".optimize"))]
    covered = [row.function for row in ROWS]
    missing = [
        path
        for module in map(importlib.import_module, ["fgrad.numpy", *names])
        if hasattr(module, "__all__")
        for path, function in public_functions(module, module.__name__)
        if function not in covered
    ]
    assert not missing
