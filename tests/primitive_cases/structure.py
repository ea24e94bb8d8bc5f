"""Shapes, indexing, reductions and products."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fgrad.primitives import contraction, indexing, reductions, shapes
from primitive_cases import Case, shaped

SOME = ("bool", "int8", "uint16", "int64", "float16", "float32", "float64", "complex128")
ORDERED = SOME[:-1]
BOXES = [shaped((2, 3, 4)), shaped((5, 1, 37)), shaped((19, 35, 3))]
EMPTY = [shaped((0, 3, 0))]


def case(primitive, function, numpy, operands, dtypes=SOME, **options):
    return Case(primitive, function, numpy, operands, dtypes, **options)


def over_axes(primitive, numpy, operands, dtypes=SOME, **options):
    choices = [(0,), (2,), (0, 2), (0, 1, 2)]
    return case(
        primitive,
        lambda x: [primitive(x, axes=axes) for axes in choices],
        lambda x: [numpy(x, axes) for axes in choices],
        operands,
        dtypes,
        **options,
    )


def along_axis(primitive, numpy, operands, dtypes=SOME, **options):
    return case(
        primitive,
        lambda x: [primitive(x, axis=axis) for axis in (0, 2)],
        lambda x: [numpy(x, axis) for axis in (0, 2)],
        operands,
        dtypes,
        **options,
    )


def recurrence(factors, terms, axis):
    totals = np.moveaxis(terms, axis, 0).copy()
    for i in range(1, len(totals)):
        totals[i] += factors.take(i, axis) * totals[i - 1]
    return np.moveaxis(totals, 0, axis)


def in_own_dtype(function):
    return lambda x, axis: function(x, axis, x.dtype)


def update_slice(x, update, mode):
    x = x.copy()
    window = x[1::2, ::-1][: update.shape[0], : update.shape[1]]
    window[...] = update if mode == "set" else window + update
    return x


def scatter(x, updates, *indices, mode):
    x = x.copy()
    if mode == "set":
        x[indices] = updates
    else:
        getattr(np, mode).at(x, indices, updates)
    return x


def windows(x):
    return sliding_window_view(x, (3, 2), (1, 2))[:, ::2, :, ::2, :]


def overlap_add(x):
    out = np.zeros((len(x), 2 * x.shape[1] + 1, x.shape[2] + 1), x.dtype)
    places = windows(np.arange(out.size).reshape(out.shape))
    np.add.at(out.reshape(-1), places, x)
    return out


def product(subscripts, *sizes):
    left, right, out = subscripts.replace("->", ",").split(",")
    return case(
        contraction.contract_p,
        lambda x, y: contraction.contract(x, y, left, right, out),
        partial(np.einsum, subscripts),
        [
            shaped(*([size["bijk".index(a)] for a in own] for own in (left, right)))
            for size in sizes
        ],
        ("bool", "int8", "int64", "float32", "float64", "complex128"),
        label=subscripts,
        **SUMMED,
    )


SUMMED = {"accuracy": "sum", "rough": False}
NEAR_ONE = [shaped(shape, low=0.8, high=1.2) for shape in [(2, 3, 3), (5, 1, 7), (0, 3, 0)]]
SPACING = {"strides": (2, 1), "dilations": (2, 1)}
PRODUCT_SIZES = [(2, 3, 2, 4), (3, 37, 19, 21), (1, 1, 1, 1), (2, 3, 2, 0), (2, 0, 3, 2)]

CASES = [
    case(
        shapes.reshape_p,
        lambda x: shapes.reshape_p(x, shape=x.shape[::-1]),
        lambda x: x.reshape(x.shape[::-1]),
        BOXES + EMPTY,
    ),
    case(
        shapes.reshape_p,
        lambda x: shapes.reshape_p(x, shape=()),
        lambda x: x.reshape(()),
        [shaped((1, 1))],
        label="scalar",
    ),
    case(
        shapes.transpose_p,
        lambda x: shapes.transpose_p(x, axes=(2, 0, 1)),
        lambda x: x.transpose(2, 0, 1),
        BOXES + EMPTY,
    ),
    case(
        shapes.broadcast_p,
        lambda x: shapes.broadcast_p(x, shape=(2, 3, 19)),
        lambda x: np.broadcast_to(x, (2, 3, 19)),
        [shaped((3, 1)), shaped(()), shaped((2, 1, 19))],
    ),
    case(
        shapes.slice_p,
        lambda x: shapes.slice_p(x, 1, x.shape[1] - 1, sizes=x[1::2, ::-1].shape, steps=(2, -1)),
        lambda x: x[1::2, ::-1],
        [shaped((5, 3)), shaped((2, 37)), shaped((1, 2))],
    ),
    *(
        case(
            shapes.update_slice_p,
            lambda x, update, mode=mode: shapes.update_slice_p(
                x, update, 1, x.shape[1] - 1, steps=(2, -1), mode=mode
            ),
            partial(update_slice, mode=mode),
            [shaped((5, 3), (2, 2)), shaped((4, 41), (1, 37)), shaped((3, 2), (0, 2))],
            label=mode,
        )
        for mode in ("set", "add")
    ),
    case(
        shapes.concatenate_p,
        lambda x, y: [shapes.concatenate_p(x, y, x, axis=1), shapes.concatenate_p(y, y, axis=0)],
        lambda x, y: [np.concatenate([x, y, x], 1), np.concatenate([y, y])],
        [shaped((2, 3), (2, 1)), shaped((3, 19), (3, 37)), shaped((2, 0), (2, 3))],
    ),
    over_axes(shapes.sum_p, in_own_dtype(np.sum), BOXES + EMPTY, **SUMMED),
    over_axes(reductions.prod_p, in_own_dtype(np.prod), NEAR_ONE, **SUMMED),
    over_axes(reductions.max_p, np.max, BOXES, ORDERED, accuracy="zeros"),
    over_axes(reductions.min_p, np.min, BOXES, ORDERED, accuracy="zeros"),
    along_axis(reductions.argmax_p, np.argmax, BOXES, ORDERED),
    along_axis(reductions.argmin_p, np.argmin, BOXES, ORDERED),
    along_axis(reductions.argsort_p, partial(np.argsort, kind="stable"), BOXES + EMPTY, ORDERED),
    along_axis(
        reductions.argsort_p,
        partial(np.argsort, kind="stable"),
        [shaped((2, 1, 1500)), lambda s: [s(2, 1, 1500).round()]],
        ["float64"],
        rough=False,
        label="long",
    ),
    along_axis(reductions.sort_p, np.sort, BOXES + EMPTY, ORDERED, accuracy="zeros"),
    along_axis(reductions.cumsum_p, in_own_dtype(np.cumsum), BOXES + EMPTY, **SUMMED),
    along_axis(reductions.cumprod_p, in_own_dtype(np.cumprod), NEAR_ONE, **SUMMED),
    case(
        reductions.recurrence_p,
        lambda x: [reductions.recurrence_p(x, x * x, axis=axis) for axis in (0, 2)],
        lambda x: [recurrence(x, x * x, axis) for axis in (0, 2)],
        NEAR_ONE,
        ["float32", "float64", "complex128"],
        accuracy="sum",
        rough=False,
    ),
    along_axis(reductions.cummax_p, np.maximum.accumulate, BOXES, ORDERED, accuracy="zeros"),
    along_axis(reductions.cummin_p, np.minimum.accumulate, BOXES, ORDERED, accuracy="zeros"),
    case(
        indexing.gather,
        indexing.gather,
        lambda x, *indices: x[indices],
        [
            lambda s: [s(3, 2, 2), s.index(3, 7), s.index(2, 7)],
            lambda s: [s(5), s.index(5, 2, 37)],
            lambda s: [s(5, 19), s.index(5)],
            lambda s: [s(5, 19), s.index(5, 0)],
        ],
    ),
    *(
        case(
            indexing.scatter,
            partial(indexing.scatter, mode=mode),
            partial(scatter, mode=mode),
            [
                lambda s: [s(3, 2, 2), s(7, 2), s.index(3, 7), s.index(2, 7)],
                lambda s: [s(23), s(2, 37), s.index(23, 2, 37)],
                lambda s: [s(5, 19), s(19), s.index(5)],
                lambda s: [s(5, 19), s(0, 19), s.index(5, 0)],
            ],
            label=mode,
            **options,
        )
        for mode, options in {
            "set": {},
            "add": SUMMED,
            "multiply": SUMMED,
            "minimum": {"dtypes": ORDERED, "accuracy": "zeros"},
            "maximum": {"dtypes": ORDERED, "accuracy": "zeros"},
        }.items()
    ),
    case(
        indexing.windows,
        partial(indexing.windows, sizes=(2, 2), **SPACING),
        windows,
        [shaped((1, 5, 3)), shaped((2, 8, 21)), shaped((0, 3, 2))],
    ),
    case(
        indexing.overlap_add,
        lambda x: indexing.overlap_add(x, extents=(2 * x.shape[1] + 1, x.shape[2] + 1), **SPACING),
        overlap_add,
        [shaped((1, 2, 2, 2, 2)), shaped((2, 3, 19, 2, 2))],
        **SUMMED,
    ),
    *(
        product(subscripts, *PRODUCT_SIZES)
        for subscripts in (
            "ik,kj->ij",
            "bki,jkb->jbi",
            "ik,k->i",
            "k,k->",
            "i,j->ji",
            "bik,bjk->bij",
        )
    ),
]
