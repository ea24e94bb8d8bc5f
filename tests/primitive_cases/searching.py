"""Cases for searching, partial sorting, convolution and the rarer elementwise primitives."""

import numpy as np
from scipy import special

from fgrad.primitives import checks, convolution, numerics, searching
from primitive_cases import COMPLEX, FLOATS, INTEGERS, Case, elementwise_case, shaped

REALS = (*INTEGERS, *FLOATS)


def by_rows(function):
    return lambda *arrays: np.stack([function(*rows) for rows in zip(*arrays)])


def tables_and_values(sample):
    return [np.sort(sample(2, 5)), sample(2, 3, 2)]


CASES = [
    *(
        elementwise_case(primitive, smooth=False)
        for primitive in (numerics.gcd, numerics.lcm, numerics.bitwise_count, numerics.spacing)
    ),
    Case(
        numerics.ldexp,
        numerics.ldexp,
        np.ldexp,
        [lambda sample: [sample(2, 3), sample.index(9, 2, 3)]],
        FLOATS,
    ),
    Case(
        numerics.bessel_i,
        lambda x: numerics.bessel_i(x, order=1),
        special.i1,
        [shaped((2, 3)), shaped((40,), low=-80, high=80)],
        FLOATS[1:],
        accuracy="sum",
        rough=False,
    ),
    Case(
        searching.searchsorted_p,
        lambda table, values: searching.searchsorted_p(table, values, side="right"),
        by_rows(lambda table, values: np.searchsorted(table, values, "right")),
        [tables_and_values],
        REALS,
    ),
    Case(
        searching.isin_p,
        searching.isin_p,
        by_rows(lambda table, values: np.isin(values, table)),
        [tables_and_values],
        REALS,
    ),
    *(
        Case(
            primitive,
            lambda x, primitive=primitive: primitive(x, ranks=(1, 3)),
            lambda x, judge=judge: judge(x, (1, 3)),
            [shaped((2, 5))],
            REALS,
        )
        for primitive, judge in (
            (searching.partition_p, np.partition),
            (searching.argpartition_p, np.argpartition),
        )
    ),
    Case(
        searching.order_statistic,
        searching.order_statistic,
        lambda x, ranks: np.take_along_axis(np.sort(x), ranks, -1),
        [lambda sample: [sample(2, 5), sample.index(5, 2, 3) % 5]],
        REALS,
    ),
    Case(
        checks.nonnegative,
        lambda x: checks.nonnegative(abs(x), extent=3),
        abs,
        [shaped((2, 3)), shaped(()), shaped((0,))],
        ["int64"],
        rough=False,
    ),
    Case(
        checks.checked,
        lambda x: checks.checked((x == x) | (x != x), x, problem="never"),
        lambda x: x,
        [shaped((2, 3)), shaped(())],
    ),
    Case(
        convolution.convolve_p,
        lambda x, y: convolution.convolve_p(x, y, start=1, size=4),
        by_rows(lambda x, y: np.convolve(x, y)[1:5]),
        [shaped((2, 5), (2, 3)), shaped((1, 3), (1, 4))],
        ("int64", *FLOATS[1:], *COMPLEX),
        accuracy="sum",
        rough=False,
    ),
]
