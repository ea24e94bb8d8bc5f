from functools import partial

import numpy as np

from fgrad.primitives import arithmetic, elementwise
from primitive_cases import COMPLEX, EVERY_DTYPE, FLOATS, INTEGERS, Case, elementwise_case

EXACT = (
    "negative subtract floor ceil trunc rint signbit sign absolute copysign multiply equal "
    "not_equal less less_equal greater greater_equal bitwise_and bitwise_or bitwise_xor invert "
    "left_shift right_shift nextafter"
)
EXACT_ON_POSITIVES = "divide floor_divide remainder fmod sqrt"
ROUNDED = {
    "exp exp2 expm1 sin cos sinh cosh tanh arctan arcsinh hypot arctan2 logaddexp": (-2, 2),
    "log log2 log10 log1p cbrt": (0.3, 3),
    "tan arcsin arccos arctanh": (-0.8, 0.8),
    "arccosh": (1.3, 3),
}
SHAPES = [(2, 3), (), (0, 3), (67,)]


def named(names, low=-2, high=2, **options):
    return [
        elementwise_case(getattr(arithmetic, name), low=low, high=high, **options)
        for name in names.split()
    ]


def logistic(x):
    return np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def conversions(convert, x):
    return [convert(x, to) for to in EVERY_DTYPE]


def astype(x, to):
    return (x if to == "bool" or to in COMPLEX else x.real).astype(to)


def choice(primitive):
    operands = [lambda s, n=n: [s.flags(*n), s(*n), s(*n)] for n in SHAPES]
    return Case(primitive, primitive, np.where, operands)


CASES = [
    elementwise_case(arithmetic.length_root, low=0.1, dtypes=FLOATS, label="length"),
    *named(EXACT),
    *named(EXACT_ON_POSITIVES, 0.3, 3),
    *named("maximum minimum", accuracy="zeros"),
    *(case for names, span in ROUNDED.items() for case in named(names, *span, accuracy="ulp")),
    *named("power", 0.3, 3, accuracy="ulp", dtypes=FLOATS + COMPLEX),
    Case(
        arithmetic.power,
        arithmetic.power,
        np.power,
        [lambda s, n=n: [s(*n), np.asarray(s(*n) & 15)] for n in SHAPES],
        INTEGERS,
        label="integers",
    ),
    *(
        elementwise_case(
            arithmetic.small_power,
            lambda x, n=n: x**n,
            1,
            function=partial(arithmetic.small_power, exponent=n),
            dtypes=EVERY_DTYPE[1:],
            accuracy="ulp",
            label=str(n),
        )
        for n in (2, 3, 4)
    ),
    elementwise_case(arithmetic.logistic, logistic, 1, dtypes=FLOATS, accuracy="ulp"),
    elementwise_case(elementwise.add),
    elementwise_case(elementwise.accumulate),
    elementwise_case(elementwise.conjugate_p, dtypes=COMPLEX),
    elementwise_case(elementwise.real, np.real, 1, dtypes=COMPLEX),
    elementwise_case(elementwise.imag, np.imag, 1, dtypes=COMPLEX),
    elementwise_case(
        elementwise.make_complex,
        lambda x, y: np.stack([x, y], -1).view(np.result_type(x, np.complex64))[..., 0],
        2,
        dtypes=FLOATS[1:],
    ),
    elementwise_case(elementwise.stop_gradient_p, lambda x: x, 1, smooth=False),
    choice(elementwise.where),
    choice(elementwise.select),
    # C leaves the conversion of a float that is out of an integer's range undefined.
    Case(
        elementwise.convert_p,
        partial(conversions, elementwise.convert),
        partial(conversions, astype),
        [lambda s: [s(19, low=0, high=120)]],
        rough=False,
        smooth=False,
        label="in-range",
    ),
    Case(
        elementwise.convert_p,
        partial(conversions, elementwise.convert),
        partial(conversions, astype),
        [lambda s: [s(67)]],
        INTEGERS,
        label="wrapping",
    ),
    elementwise_case(
        elementwise.convert_p,
        lambda x: [x.astype(to) for to in ("bool", *FLOATS, *COMPLEX)],
        1,
        function=lambda x: [elementwise.convert(x, to) for to in ("bool", *FLOATS, *COMPLEX)],
        dtypes=FLOATS,
        smooth=False,
        label="rounding",
    ),
    elementwise_case(
        elementwise.convert_p,
        lambda x: x.astype(complex),
        1,
        function=lambda x: elementwise.convert(x, complex),
        dtypes=["float64"],
        label="to-complex",
    ),
    Case(
        elementwise.narrow,
        lambda x: [elementwise.narrow(abs(x), to=np.dtype(to)) for to in INTEGERS],
        lambda x: [abs(x).astype(to) for to in INTEGERS],
        [lambda s: [s(3)], lambda s: [s()]],
        ["int64"],
        rough=False,
    ),
    Case(
        elementwise.bitcast,
        lambda x: elementwise.bitcast(x, to=np.dtype(f"u{x.dtype.itemsize}")),
        lambda x: x.view(f"u{x.dtype.itemsize}"),
        [lambda s, n=n: [s(*n)] for n in SHAPES],
        INTEGERS[:4] + FLOATS,
    ),
]
