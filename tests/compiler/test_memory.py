"""What is read in place, what is never stored, and what is reused."""

import re
import tracemalloc

import numpy as np
import pytest

import fgrad
import fgrad.numpy as fnp

BIG = np.random.default_rng(0).normal(size=(700, 600))
UNALIGNED = np.frombuffer(b"x" + BIG.tobytes(), offset=1).reshape(BIG.shape)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "view",
    [BIG, BIG.T, BIG[::-2, 1::3], BIG[:, 5:], np.broadcast_to(BIG[0], (700, 600))],
    ids=["plain", "transposed", "stepped", "narrowed", "broadcast"],
)
def test_large_arguments_are_read_in_place(view):
    rows = fgrad.jit(lambda x: (x * x).sum(1) + x @ x[0])
    np.testing.assert_allclose(rows(view), (view * view).sum(1) + view @ view[0], 1e-10)
    assert peak_bytes(rows, view) < view.nbytes / 4


def test_any_number_of_layouts_and_unaligned_data_give_the_right_answer():
    double = fgrad.jit(lambda x: 2 * x)
    wide = np.random.default_rng(1).normal(size=(200, 1300))
    for view in [wide[:, ::step][:, :100] for step in range(1, 13)] + [UNALIGNED]:
        np.testing.assert_array_equal(double(view), 2 * view)


def test_recycled_memory_is_not_reused_while_a_view_is_alive():
    double = fgrad.jit(lambda x: 2 * x)
    for function in (double, lambda x: 2 * fnp.asarray(x)):
        corner = np.asarray(function(BIG))[:2, :2]
        for _ in range(3):
            function(-BIG)
        np.testing.assert_array_equal(corner, 2 * BIG[:2, :2])
    assert peak_bytes(double, BIG) < BIG.nbytes / 10


def test_pair_interactions_store_no_matrix():
    energy = lambda x: fnp.sum(1 / (1 + fnp.sum((x[:, None] - x[None]) ** 2, axis=-1)))
    assert fgrad.explain(fgrad.grad(energy), BIG[:, :3]).arena_bytes < 700 * 700 * 8 / 4


def test_a_loop_updates_its_state_in_place():
    fill = lambda x: fgrad.fori_loop(1, len(x), lambda i, x: x.at[i].set(x[i - 1] + x[i]), x)
    report = fgrad.explain(fill, np.ones(50_000))
    assert (
        "kernel(i0" not in report.kernels.split("for ")[1].split("\nkernel")[0].split("\ngroup")[0]
    )
    np.testing.assert_array_equal(fgrad.jit(fill)(np.ones(50_000)), np.arange(1, 50_001))


def test_explain_shows_each_stage():
    report = fgrad.explain(lambda x, w: fnp.tanh(x @ w), BIG[:64, :64], BIG[:64, :32])
    assert "contract(" in report.ir
    assert "product(" in report.kernels
    assert "llvm.fmuladd" in report.llvm
    assert [title.split("(")[0] for title, _ in report.times] == ["product", "kernel"]
    assert "test_memory.py" in repr(report)


def test_the_rows_that_a_loop_collects_share_no_memory_with_its_temporaries():
    def collect(w, xs):
        step = lambda h, x: ((g := np.tanh(h @ w + x) @ w), g @ w)
        return np.cumsum(fgrad.scan(step, xs[0], xs)[1], 0)

    w, xs = BIG[:31, :31] / 6, BIG[:40, 31:62]
    np.testing.assert_allclose(fgrad.jit(collect)(w, xs), collect(w, fnp.asarray(xs)), atol=1e-9)


def test_a_scan_in_constant_memory_stays_so():
    driven = lambda xs, w: fgrad.scan(lambda h, x: (fnp.tanh(h + x @ w), None), w[0], xs)[0]
    assert fgrad.explain(driven, np.ones((3000, 8)), np.ones((8, 2000))).arena_bytes < 1e6


def test_the_update_of_an_embedding_is_split_between_its_rows():
    def update(table, rows, *moments):
        gradient = fgrad.grad(lambda t: fnp.sin(t[rows] @ t.T).sum())(table)
        return table - gradient / (1 + abs(gradient)), *[m + gradient for m in moments]

    kernels = fgrad.explain(
        update, (table := BIG.reshape(-1, 60)), np.arange(9), *[table] * 4
    ).kernels
    assert "kernel(i0<7000 rows, i1<60 vector)" in kernels
    assert "kernel(i0<7000, i1<60 vector rows)" not in kernels


def test_under_vmap_a_loop_and_its_gradient_still_update_in_place():
    def total(x):
        step = lambda i, y: y.at[i].set(x[i] * x[i - 1] + y[i - 1] / 2)
        return fgrad.fori_loop(1, 600, step, fnp.zeros(600))[-1]

    xs, slopes = BIG[:3], fgrad.vmap(fgrad.grad(total))
    for function in (slopes, fgrad.grad(lambda xs: fgrad.vmap(total)(xs).sum())):
        loops = re.findall(r"^for .*\n((?: .*\n)+)", fgrad.explain(function, xs).kernels, re.M)
        assert len(loops) == 2
        assert "<600" not in "".join(loops)
        np.testing.assert_allclose(fgrad.jit(function)(xs)[1], fgrad.grad(total)(xs[1]), 1e-12)
