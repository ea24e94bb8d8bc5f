"""Each error names its cause, the user's line, and what to write instead."""

import numpy as np
import pandas as pd
import pytest

import fgrad
import fgrad.numpy as fnp

X = np.ones(3)
MISUSES = [
    (lambda: fgrad.grad(fnp.sin)(X), TypeError, r"returned float64\[3\].*jacrev"),
    (lambda: fgrad.grad(lambda x: (x, x))(1.0), TypeError, "has_aux=True"),
    (lambda: fgrad.grad(abs, has_aux=True)(1.0), TypeError, r"pair \(output, aux\)"),
    (lambda: fgrad.grad(lambda p: p["n"])({"n": 1}), TypeError, r"`p\['n'\]` is int64.*1\.0"),
    (lambda: fgrad.grad(fnp.argmax)(X), TypeError, "real floating-point output"),
    (lambda: fgrad.grad(fnp.sin)(1j), TypeError, "holomorphic=True"),
    (lambda: fgrad.grad(fnp.sin, holomorphic=True)(1.0), TypeError, "needs complex"),
    (lambda: fgrad.grad(abs, 1)(1.0), TypeError, "argnums=1, but the call has 1"),
    (lambda: fgrad.grad(max, (0, 0))(1.0), ValueError, "twice"),
    (lambda: fgrad.grad(X), TypeError, r"grad\(f\)\(x\)"),
    (lambda: fgrad.jacfwd(fnp.sin)(1j), TypeError, "real inputs"),
    (lambda: fgrad.jacrev(lambda x: x * 1j)(1.0), TypeError, "real outputs"),
    (lambda: fgrad.jvp(abs, X, X), TypeError, "tuples of primals"),
    (lambda: fgrad.jvp(abs, (X,), (X[1:],)), TypeError, r"tangents\[0\] is float64\[2\]"),
    (lambda: fgrad.jvp(abs, (1.0,), (1j,)), TypeError, "same shape and dtype"),
    (lambda: fgrad.jvp(abs, (X,), ([X],)), TypeError, "structure"),
    (lambda: fgrad.jvp(abs, (1,), (1,)), TypeError, "floating-point"),
    (lambda: fgrad.vjp(abs, X)[1](1.0), TypeError, r"cotangents is float64\[\]"),
    (lambda: fgrad.jit(lambda x: x + x[1:])(X), ValueError, r"\(3,\) \(2,\)"),
    (lambda: fgrad.jit(lambda mode: 1)("fast"), TypeError, "`mode` is a str.*static_arg"),
    (lambda: fgrad.jit(lambda x: 1, static_argnums=0)([1]), TypeError, "not hashable"),
    (lambda: fgrad.jit(lambda x: 1, static_argnames="y"), ValueError, "no argument 'y'"),
    (lambda: fgrad.jit(lambda n: fnp.zeros(n))(3), TypeError, "`n`.*static_argnums"),
    (lambda: fgrad.jit(lambda x: x[x > 0])(X), TypeError, "where"),
    (lambda: fgrad.grad(lambda x: pd.Series(X) @ x)(X), TypeError, r"to_numpy\(\) @ x"),
]


@pytest.mark.parametrize(("misuse", "error", "message"), MISUSES)
def test_misuse(misuse, error, message):
    with pytest.raises(error, match=f"(?s){message}") as caught:
        misuse()
    assert f"test_misuse.py:{misuse.__code__.co_firstlineno}" in str(caught.value)


@pytest.mark.parametrize("transform", [fgrad.grad, fgrad.jacfwd, fgrad.jit, fgrad.vmap])
@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + 1,
        np.asarray,
        bool,
        fgrad.jit(lambda x: x),
        fgrad.grad(lambda x: x.sum()),
        lambda x: fgrad.jit(lambda y: x * y)(1.0),
        lambda x: fgrad.grad(lambda y: (x * y).sum())(1.0),
    ],
)
def test_a_traced_value_that_escapes(transform, use):
    escaped = []
    transform(lambda x: escaped.append(x) or x.sum())(X)
    with pytest.raises(fgrad.EscapedTracerError, match="already returned"):
        use(escaped[0])
