"""Comparisons and finite differences that many tests share. None uses fgrad's own checks."""

import numpy as np
from hypothesis import settings

import fgrad
from fgrad import tree


def examples(count):
    """Run `count` examples, times FGRAD_TEST_EFFORT."""
    return settings(max_examples=count * settings.default.max_examples // 25)


def _matching(actual, expected, label):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    return actual, expected


def _assert_everywhere(good, actual, expected, label, operands=()):
    if not good.all():
        at = tuple(map(int, np.argwhere(~good)[0]))
        given = [x[at] for x in operands if np.shape(x) == good.shape]
        raise AssertionError(
            f"{label}: {(~good).sum()} of {good.size} differ; at {at} got {actual[at]!r}, "
            f"expected {expected[at]!r}" + (f", from {given}" if given else "")
        )


def assert_same(actual, expected, label="", ulp=0, signed_zeros=True, operands=()):
    """Equal dtype, shape and values, to `ulp` units in the last place. NaN equals NaN."""
    actual, expected = _matching(actual, expected, label)
    if actual.dtype.kind == "c":
        for part in (np.real, np.imag):
            assert_same(part(actual), part(expected), label, ulp, signed_zeros, operands)
        return
    good = actual == expected
    if actual.dtype.kind == "f":
        with np.errstate(all="ignore"):
            if ulp:
                unit = np.spacing(np.minimum(abs(expected), np.finfo(actual.dtype).max / 2))
                good |= abs(actual - expected) <= ulp * unit
        if signed_zeros:
            good &= np.signbit(actual) == np.signbit(expected)
        good |= np.isnan(actual) & np.isnan(expected)
    _assert_everywhere(np.asarray(good), actual, expected, label, operands)


def assert_within(actual, expected, error, label=""):
    """Equal dtype and shape, and values that differ by no more than `error`."""
    actual, expected = _matching(actual, expected, label)
    if actual.dtype.kind not in "fc":
        return assert_same(actual, expected, label)
    with np.errstate(all="ignore"):
        good = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        good |= abs(actual.astype(complex) - expected) <= error
    _assert_everywhere(np.asarray(good), actual, expected, label)


def magnitude(x):
    """The largest finite absolute value."""
    with np.errstate(all="ignore"):
        sizes = abs(np.asarray(x).astype(complex))
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0))


def assert_close(actual, expected, tolerance=1e-10):
    """Two trees agree, relative to the largest element of each leaf."""
    assert tree.structure(actual) == tree.structure(expected)
    for got, wanted in zip(tree.leaves(actual), tree.leaves(expected)):
        assert np.shape(got) == np.shape(wanted)
        np.testing.assert_allclose(
            np.asarray(got), np.asarray(wanted), 0, tolerance * max(1, magnitude(wanted))
        )


def _direction(rng, x):
    x = np.asarray(x)
    direction = rng.uniform(-1, 1, x.shape)
    return direction + 1j * rng.uniform(-1, 1, x.shape) if x.dtype.kind == "c" else direction


def _pairing(cotangents, tangents):
    pairs = zip(cotangents, tangents, strict=True)
    return sum(np.sum(np.asarray(a) * np.asarray(b)).real for a, b in pairs)


def assert_derivatives(function, xs, rng=None, order=2, step=1e-6, tolerance=1e-6):
    """Forward and reverse mode, nested in every way up to `order`, match central differences."""
    rng = rng or np.random.default_rng(0)

    def flat(*xs):
        return [y for y in tree.leaves(function(*xs)) if y.dtype.kind in "fc"]

    def moved(distance):
        return flat(*[fgrad.numpy.asarray(x + distance * dx) for x, dx in zip(xs, dxs)])

    dxs = tuple(_direction(rng, x) for x in xs)
    ahead, behind = moved(step), moved(-step)
    expected = [(np.asarray(a) - np.asarray(b)) / (2 * step) for a, b in zip(ahead, behind)]
    if not expected:
        return
    dys = [_direction(rng, y) for y in expected]

    def forward(*xs):
        return fgrad.jvp(flat, xs, dxs)[1]

    def reverse(*xs):
        return fgrad.vjp(flat, *xs)[1](dys)

    tangents = forward(*xs)
    assert_close(tangents, expected, tolerance)
    # Reverse mode is the transpose of forward mode: <dy, J dx> == <J^T dy, dx>.
    assert_close(_pairing(reverse(*xs), dxs), _pairing(dys, tangents), 1e-9)
    if order > 1:
        for derivative in (forward, reverse):
            assert_derivatives(derivative, xs, rng, order - 1, step, tolerance)
