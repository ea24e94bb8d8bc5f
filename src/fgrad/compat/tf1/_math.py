"""Elementwise functions, reductions and products. Operands must have one dtype."""

import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import fgrad.numpy as fnp
from fgrad.compat.tf1._arrays import Name, axes_of, constant_in_gradients
from fgrad.compat.tf1._refusals import either
from fgrad.compat.tf1._tensor import alike, convert_to_tensor, of_kind, op
from fgrad.compat.tf1._types import as_dtype, int64
from fgrad.learning import activations
from fgrad.learning.normalization import vector_norm
from fgrad.primitives.checks import unless_failed

Function = Callable[..., Any]
NUMBERS, REALS, INEXACT = "iufc", "iuf", "fc"


def unary(type: str, function: Function, kinds: str = INEXACT) -> Function:
    return lambda x, name=None: op(type, function, of_kind(x, kinds, type), name=name)


def _binary(type: str, function: Function, kinds: str = NUMBERS) -> Function:
    def combine(x: Any, y: Any, name: Name = None) -> Any:
        x, y = alike(x, y)
        return op(type, function, of_kind(x, kinds, type), y, name=name)

    return combine


def _stepwise(type: str, function: Function) -> Function:
    return lambda x, name=None: constant_in_gradients(unary(type, function, REALS)(x, name))


def _special(name: str) -> Function:
    """SciPy is imported only if one of its functions is used."""
    return lambda x: getattr(importlib.import_module("fgrad.scipy.special"), name)(x)


def _true_divide(x: Any, y: Any) -> Any:
    is_short = x.dtype.kind in "iu" and x.dtype.itemsize < 4
    return (x / y).astype(np.float32) if is_short else x / y


def _checked(divide: Function) -> Function:
    """NumPy gives zero for an integer divided by zero, and TensorFlow an error."""

    def checked(x: Any, y: Any) -> Any:
        if x.dtype.kind not in "iu":
            return divide(x, y)
        return unless_failed(fnp.any(y == 0), [divide(x, y)], _division_by_zero)[0]

    return checked


def _division_by_zero() -> Exception:
    return ZeroDivisionError("Integer division by zero")


def divide_or_zero(x: Any, y: Any) -> Any:
    return fnp.where(y == 0, 0, x / fnp.where(y == 0, 1, y))


def larger(x: Any, y: Any) -> Any:
    """Of equal operands, the first takes the whole slope."""
    return fnp.where((x >= y) | (x != x), x, y)


def smaller(x: Any, y: Any) -> Any:
    return fnp.where((x <= y) | (x != x), x, y)


absolute, negative = unary("Abs", fnp.abs, NUMBERS), unary("Neg", fnp.negative, NUMBERS)
square, sign = unary("Square", fnp.square, NUMBERS), unary("Sign", fnp.sign, NUMBERS)
sqrt, rsqrt = unary("Sqrt", fnp.sqrt), unary("Rsqrt", lambda x: 1 / fnp.sqrt(x))
reciprocal = unary("Reciprocal", fnp.reciprocal)
exp, expm1 = unary("Exp", fnp.exp), unary("Expm1", fnp.expm1)
log, log1p = unary("Log", fnp.log), unary("Log1p", fnp.log1p)
sin, cos, tan = unary("Sin", fnp.sin), unary("Cos", fnp.cos), unary("Tan", fnp.tan)
asin, acos, atan = unary("Asin", fnp.arcsin), unary("Acos", fnp.arccos), unary("Atan", fnp.arctan)
sinh, cosh, tanh = unary("Sinh", fnp.sinh), unary("Cosh", fnp.cosh), unary("Tanh", fnp.tanh)
sigmoid = unary("Sigmoid", activations.sigmoid)
log_sigmoid = unary("LogSigmoid", activations.log_sigmoid)
erf, erfc = unary("Erf", _special("erf")), unary("Erfc", _special("erfc"))
lgamma, digamma = unary("Lgamma", _special("gammaln")), unary("Digamma", _special("digamma"))
floor, ceil = _stepwise("Floor", fnp.floor), _stepwise("Ceil", fnp.ceil)
rounded = _stepwise("Round", fnp.round)
is_nan, is_inf = unary("IsNan", fnp.isnan), unary("IsInf", fnp.isinf)
is_finite, logical_not = unary("IsFinite", fnp.isfinite), unary("LogicalNot", fnp.logical_not, "b")

add, subtract = _binary("Add", fnp.add), _binary("Sub", fnp.subtract)
multiply, power = _binary("Mul", fnp.multiply), _binary("Pow", fnp.power)
truediv = _binary("truediv", _true_divide)
floordiv = _binary("floordiv", _checked(fnp.floor_divide), REALS)
div = _binary("div", _checked(lambda x, y: x // y if x.dtype.kind in "iu" else x / y))
div_no_nan = _binary("div_no_nan", divide_or_zero, INEXACT)
mod, atan2 = _binary("FloorMod", _checked(fnp.mod), REALS), _binary("Atan2", fnp.arctan2, "f")
maximum, minimum = _binary("Maximum", larger, REALS), _binary("Minimum", smaller, REALS)
squared_difference = _binary("SquaredDifference", lambda x, y: fnp.square(x - y))
equal, not_equal = _binary("Equal", fnp.equal, "biufc"), _binary("NotEqual", fnp.not_equal, "biufc")
less, less_equal = _binary("Less", fnp.less, REALS), _binary("LessEqual", fnp.less_equal, REALS)
greater = _binary("Greater", fnp.greater, REALS)
greater_equal = _binary("GreaterEqual", fnp.greater_equal, REALS)
logical_and = _binary("LogicalAnd", fnp.logical_and, "b")
logical_or = _binary("LogicalOr", fnp.logical_or, "b")
logical_xor = _binary("LogicalXor", fnp.logical_xor, "b")


def add_n(inputs: Any, name: Name = None) -> Any:
    def total(*xs: Any) -> Any:
        if len({x.shape for x in xs}) > 1:
            raise ValueError("the shapes must be equal.")
        return functools.reduce(operator.add, xs)

    if not isinstance(inputs, (list, tuple)) or not inputs:
        raise ValueError(
            "inputs must be a list of at least one Tensor with the same dtype and shape"
        )
    return op("AddN", total, *alike(*inputs), name=name)


def _reduction(type: str, function: Function, kinds: str = NUMBERS, dtype: Any = None) -> Function:
    def reduce(
        input_tensor: Any, axis: Any = None, keepdims: Any = None, name: Name = None,
        reduction_indices: Any = None, keep_dims: Any = None,
    ) -> Any:  # fmt: skip
        x = of_kind(input_tensor, kinds, type)
        axis, keep = either(axis, reduction_indices), bool(either(keepdims, keep_dims))
        over: Any = lambda x, axes: function(x, axis=axes, keepdims=keep).astype(dtype or x.dtype)
        if axis is None:
            made = op(type, lambda x: over(x, None), x, name=name)
            made.set_shape(None if keep else [])
            return made
        with x.graph.as_default():
            axis = of_kind(axis, "iu", "the axis")
        return op(type, lambda x, axis: over(x, axes_of(axis)), x, axis, name=name, static=[1])

    return reduce


def _log_sum_exp(x: Any, axis: Any, keepdims: Any) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else axis
    return np.logaddexp.reduce(x, axis=axes, keepdims=keepdims)


reduce_sum, reduce_prod = _reduction("Sum", fnp.sum), _reduction("Prod", fnp.prod)
reduce_max, reduce_min = _reduction("Max", fnp.max, REALS), _reduction("Min", fnp.min, REALS)
reduce_all, reduce_any = _reduction("All", fnp.all, "b"), _reduction("Any", fnp.any, "b")
reduce_mean = _reduction("Mean", fnp.mean)
reduce_std = _reduction("reduce_std", fnp.std, "f")
reduce_variance = _reduction("reduce_variance", fnp.var, "f")
reduce_logsumexp = _reduction("ReduceLogSumExp", _log_sum_exp, "f")


def count_nonzero(
    input_tensor: Any, axis: Any = None, keepdims: Any = None, dtype: Any = int64, name: Name = None
) -> Any:
    count = _reduction("count_nonzero", fnp.count_nonzero, "biufc", as_dtype(dtype).numpy)
    return count(input_tensor, axis, keepdims, name)


def _position(type: str, function: Function) -> Function:
    def find(
        input: Any, axis: Any = None, name: Name = None, dimension: Any = None,
        output_type: Any = int64,
    ) -> Any:  # fmt: skip
        axis, dtype = either(axis, dimension), as_dtype(output_type).numpy
        best = lambda x, axis: function(x, int(axis)).astype(dtype)
        return op(
            type, best, input, 0 if axis is None else axis, name=name, static=[1], dtype=dtype
        )

    return find


argmax, argmin = _position("ArgMax", fnp.argmax), _position("ArgMin", fnp.argmin)


def _running(type: str, function: Function, neutral: int) -> Function:
    def accumulate(
        x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: Name = None
    ) -> Any:
        def totals(x: Any) -> Any:
            rows = fnp.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
            if exclusive:
                rows = fnp.concatenate([fnp.full_like(rows[:1], neutral), rows[:-1]])
            return fnp.moveaxis(function(rows, 0)[:: -1 if reverse else 1], 0, axis).astype(x.dtype)

        return op(type, totals, x, name=name)

    return accumulate


cumsum, cumprod = _running("Cumsum", fnp.cumsum, 0), _running("Cumprod", fnp.cumprod, 1)


def norm(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None, name: Name = None,
    keep_dims: Any = None,
) -> Any:  # fmt: skip
    order, keep = 2 if ord in ("euclidean", "fro") else ord, either(keepdims, keep_dims)
    axes = None if axis is None else axes_of(axis)

    def size(x: Any) -> Any:
        if axes is not None and len(axes) == 2 and not isinstance(ord, str):
            return fnp.linalg.norm(x, ord, axes, bool(keep))
        kept = vector_norm(x, order, axes)
        return kept if keep else fnp.squeeze(kept, axes)

    return op("norm", size, of_kind(tensor, "f", "norm"), name=name)


def matmul(
    a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, adjoint_a: bool = False,
    adjoint_b: bool = False, a_is_sparse: bool = False, b_is_sparse: bool = False,
    name: Name = None,
) -> Any:  # fmt: skip
    def turned(x: Any, transpose: bool, adjoint: bool) -> Any:
        if x.ndim < 2:
            raise ValueError(f"Shape must be rank 2 but is rank {x.ndim}.")
        x = fnp.swapaxes(x, -1, -2) if transpose or adjoint else x
        return fnp.conj(x) if adjoint else x

    product = lambda a, b: turned(a, transpose_a, adjoint_a) @ turned(b, transpose_b, adjoint_b)
    return op("MatMul", product, *alike(a, b), name=name)


def tensordot(a: Any, b: Any, axes: Any, name: Name = None) -> Any:
    return op("Tensordot", lambda a, b: fnp.tensordot(a, b, axes), *alike(a, b), name=name)


def einsum(equation: str, *inputs: Any, name: Name = None) -> Any:
    return op("einsum", lambda *xs: fnp.einsum(equation, *xs), *alike(*inputs), name=name)


def _of_matrices(type: str, function: Function, kinds: str = INEXACT) -> Function:
    return lambda input, name=None: unary(type, function, kinds)(input, name)


matrix_inverse = _of_matrices("MatrixInverse", fnp.linalg.inv)
matrix_determinant = _of_matrices("MatrixDeterminant", fnp.linalg.det)
cholesky = _of_matrices("Cholesky", fnp.linalg.cholesky)
matrix_transpose = unary("matrix_transpose", fnp.matrix_transpose, "biufc")
trace = unary("Trace", lambda x: fnp.trace(x, 0, -2, -1).astype(x.dtype), NUMBERS)
matrix_diag_part = unary("MatrixDiagPart", lambda x: fnp.diagonal(x, 0, -2, -1), "biufc")
diag = unary("Diag", lambda x: fnp.diag(fnp.ravel(x)).reshape(x.shape * 2), NUMBERS)


def diag_part(input: Any, name: Name = None) -> Any:
    def diagonal(x: Any) -> Any:
        half = x.shape[: x.ndim // 2]
        return fnp.diagonal(x.reshape(np.prod(half), np.prod(half))).reshape(half)

    return op("DiagPart", diagonal, convert_to_tensor(input), name=name)


def matrix_solve(matrix: Any, rhs: Any, *, name: Name = None) -> Any:
    return _binary("MatrixSolve", fnp.linalg.solve, INEXACT)(matrix, rhs, name)
