"""NumPy's functions, on immutable arrays that can be traced."""

# One name on each line would make this list a thousand lines long.
# ruff: noqa: I001, RUF022
# fmt: off
from numpy import (
    bool, bool_, broadcast_shapes, cdouble, complex64, complex128, complexfloating, csingle, double,
    dtype, e, errstate, euler_gamma, finfo, float16, float32, float64, floating, generic,
    get_printoptions, half, iinfo, index_exp, inexact, inf, int8, int16, int32, int64, int_,
    integer, intp, isdtype, issubdtype, iterable, nan, newaxis, number, pi, printoptions,
    promote_types, s_, set_printoptions, signedinteger, single, uint, uint8, uint16, uint32, uint64,
    unsignedinteger,
)

from fgrad.core.array import Array as ndarray
from fgrad.numpy import fft, linalg, methods
from fgrad.numpy.assembly import (
    append, array_split, block, column_stack, delete, dsplit, dstack, hsplit, hstack, insert,
    repeat, resize, row_stack, split, tile, trim_zeros, unstack, vsplit, vstack,
)
from fgrad.numpy.bits import packbits, unpackbits
from fgrad.numpy.calculus import (
    convolve, correlate, diff, ediff1d, gradient, interp, trapezoid, unwrap,
)
from fgrad.numpy.creation import (
    arange, array, asanyarray, asarray, asarray_chkfinite, ascontiguousarray, asfortranarray,
    astype, bartlett, blackman, copy, diag_indices, diag_indices_from, empty, empty_like, eye,
    from_dlpack, frombuffer, fromfile, fromfunction, fromiter, fromstring, full, full_like,
    genfromtxt, geomspace, hamming, hanning, identity, indices, linspace, loadtxt, logspace,
    mask_indices, meshgrid, ones, ones_like, tri, tril_indices, tril_indices_from, triu_indices,
    triu_indices_from, zeros, zeros_like,
)
from fgrad.numpy.einstein import einsum, einsum_path
from fgrad.numpy.grids import c_, mgrid, ogrid, r_
from fgrad.numpy.histograms import (
    bincount, histogram, histogram2d, histogram_bin_edges, histogramdd,
)
from fgrad.numpy.introspection import (
    __array_api_version__, __array_namespace_info__, can_cast, common_type, iscomplexobj, isrealobj,
    isscalar, ndim, result_type, shape, size,
)
from fgrad.numpy.manipulation import (
    atleast_1d, atleast_2d, atleast_3d, broadcast_arrays, broadcast_to, concat, concatenate, diag,
    diagflat, diagonal, expand_dims, flip, fliplr, flipud, matrix_transpose, moveaxis, permute_dims,
    ravel, reshape, roll, rollaxis, rot90, squeeze, stack, swapaxes, transpose, tril, triu,
)
from fgrad.numpy.mapping import apply_along_axis, apply_over_axes, vectorize
from fgrad.numpy.padding import pad
from fgrad.numpy.pointwise import (
    allclose, angle, around, array_equal, array_equiv, bitwise_count, deg2rad, degrees, divmod, fix,
    float_power, fmax, fmin, frexp, gcd, heaviside, i0, isclose, iscomplex, isneginf, isposinf,
    isreal, kaiser, lcm, ldexp, logaddexp2, modf, nan_to_num, rad2deg, radians, real_if_close,
    round, sinc, spacing,
)
from fgrad.numpy.polynomials import (
    poly, polyadd, polyder, polydiv, polyfit, polyint, polymul, polysub, polyval, roots, vander,
)
from fgrad.numpy.products import (
    cross, dot, inner, kron, matmul, matvec, outer, tensordot, vdot, vecdot, vecmat,
)
from fgrad.numpy.quantiles import (
    median, nanmedian, nanpercentile, nanquantile, percentile, quantile,
)
from fgrad.numpy.reductions import (
    all, amax, amin, any, argmax, argmin, count_nonzero, cumprod, cumsum, cumulative_prod,
    cumulative_sum, max, mean, min, prod, ptp, std, sum, trace, var,
)
from fgrad.numpy.searching import argwhere, compress, extract, flatnonzero, ix_, nonzero, where
from fgrad.numpy.selection import (
    choose, fill_diagonal, piecewise, place, put, put_along_axis, putmask, ravel_multi_index,
    select, take, take_along_axis, unravel_index,
)
from fgrad.numpy.sets import (
    intersect1d, isin, setdiff1d, setxor1d, union1d, unique, unique_all, unique_counts,
    unique_inverse, unique_values,
)
from fgrad.numpy.sorting import (
    argpartition, argsort, digitize, lexsort, partition, searchsorted, sort, sort_complex,
)
from fgrad.numpy.statistics import (
    average, corrcoef, cov, nanargmax, nanargmin, nancumprod, nancumsum, nanmax, nanmean, nanmin,
    nanprod, nanstd, nansum, nanvar,
)
from fgrad.numpy.ufuncs import (
    abs, absolute, acos, acosh, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh,
    asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_not,
    bitwise_or, bitwise_right_shift, bitwise_xor, cbrt, ceil, clip, conj, conjugate, copysign, cos,
    cosh, divide, equal, exp, exp2, expm1, fabs, floor, floor_divide, fmod, greater, greater_equal,
    hypot, imag, invert, isfinite, isinf, isnan, left_shift, less, less_equal, log, log10, log1p,
    log2, logaddexp, logical_and, logical_not, logical_or, logical_xor, maximum, minimum, mod,
    multiply, negative, nextafter, not_equal, positive, pow, power, real, reciprocal, remainder,
    right_shift, rint, sign, signbit, sin, sinh, sqrt, square, subtract, tan, tanh, true_divide,
    trunc,
)

__all__ = [
    "__array_api_version__", "__array_namespace_info__", "abs", "absolute", "acos", "acosh", "add",
    "all", "allclose", "amax", "amin", "angle", "any", "append", "apply_along_axis",
    "apply_over_axes", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere", "around", "array",
    "array_equal", "array_equiv", "array_split", "asanyarray", "asarray", "asarray_chkfinite",
    "ascontiguousarray", "asfortranarray", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "atleast_1d", "atleast_2d", "atleast_3d", "average", "bartlett", "bincount", "bitwise_and",
    "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "blackman", "block", "bool", "bool_", "broadcast_arrays",
    "broadcast_shapes", "broadcast_to", "c_", "can_cast", "cbrt", "cdouble", "ceil", "choose",
    "clip", "column_stack", "common_type", "complex128", "complex64", "complexfloating", "compress",
    "concat", "concatenate", "conj", "conjugate", "convolve", "copy", "copysign", "corrcoef",
    "correlate", "cos", "cosh", "count_nonzero", "cov", "cross", "csingle", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "deg2rad", "degrees", "delete", "diag", "diag_indices",
    "diag_indices_from", "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot",
    "double", "dsplit", "dstack", "dtype", "e", "ediff1d", "einsum", "einsum_path", "empty",
    "empty_like", "equal", "errstate", "euler_gamma", "exp", "exp2", "expand_dims", "expm1",
    "extract", "eye", "fabs", "fft", "fill_diagonal", "finfo", "fix", "flatnonzero", "flip",
    "fliplr", "flipud", "float16", "float32", "float64", "float_power", "floating", "floor",
    "floor_divide", "fmax", "fmin", "fmod", "frexp", "from_dlpack", "frombuffer", "fromfile",
    "fromfunction", "fromiter", "fromstring", "full", "full_like", "gcd", "generic", "genfromtxt",
    "geomspace", "get_printoptions", "gradient", "greater", "greater_equal", "half", "hamming",
    "hanning", "heaviside", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd",
    "hsplit", "hstack", "hypot", "i0", "identity", "iinfo", "imag", "index_exp", "indices",
    "inexact", "inf", "inner", "insert", "int16", "int32", "int64", "int8", "int_", "integer",
    "interp", "intersect1d", "intp", "invert", "isclose", "iscomplex", "iscomplexobj", "isdtype",
    "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf", "isreal", "isrealobj", "isscalar",
    "issubdtype", "iterable", "ix_", "kaiser", "kron", "lcm", "ldexp", "left_shift", "less",
    "less_equal", "lexsort", "linalg", "linspace", "loadtxt", "log", "log10", "log1p", "log2",
    "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logspace", "mask_indices", "matmul", "matrix_transpose", "matvec", "max", "maximum", "mean",
    "median", "meshgrid", "mgrid", "min", "minimum", "mod", "modf", "moveaxis", "multiply", "nan",
    "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
    "ndarray", "ndim", "negative", "newaxis", "nextafter", "nonzero", "not_equal", "number",
    "ogrid", "ones", "ones_like", "outer", "packbits", "pad", "partition", "percentile",
    "permute_dims", "pi", "piecewise", "place", "poly", "polyadd", "polyder", "polydiv", "polyfit",
    "polyint", "polymul", "polysub", "polyval", "positive", "pow", "power", "printoptions", "prod",
    "promote_types", "ptp", "put", "put_along_axis", "putmask", "quantile", "r_", "rad2deg",
    "radians", "ravel", "ravel_multi_index", "real", "real_if_close", "reciprocal", "remainder",
    "repeat", "reshape", "resize", "result_type", "right_shift", "rint", "roll", "rollaxis",
    "roots", "rot90", "round", "row_stack", "s_", "searchsorted", "select", "set_printoptions",
    "setdiff1d", "setxor1d", "shape", "sign", "signbit", "signedinteger", "sin", "sinc", "single",
    "sinh", "size", "sort", "sort_complex", "spacing", "split", "sqrt", "square", "squeeze",
    "stack", "std", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh",
    "tensordot", "tile", "trace", "transpose", "trapezoid", "tri", "tril", "tril_indices",
    "tril_indices_from", "trim_zeros", "triu", "triu_indices", "triu_indices_from", "true_divide",
    "trunc", "uint", "uint16", "uint32", "uint64", "uint8", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unpackbits", "unravel_index",
    "unsignedinteger", "unstack", "unwrap", "vander", "var", "vdot", "vecdot", "vecmat",
    "vectorize", "vsplit", "vstack", "where", "zeros", "zeros_like",
]
# fmt: on

methods.attach()
