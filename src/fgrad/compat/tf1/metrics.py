"""`tf.metrics`: running means, kept in local variables. Each gives (value, update)."""

from typing import Any

from fgrad.compat.tf1 import _math
from fgrad.compat.tf1._arrays import Name, cast
from fgrad.compat.tf1._creation import ones_like
from fgrad.compat.tf1._graph import GraphKeys, name_scope
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1._tensor import convert_to_tensor, op
from fgrad.compat.tf1._types import float32
from fgrad.compat.tf1._variables import Variable


def mean(values: Any, weights: Any = None, *, name: Name = None) -> tuple[Any, Any]:
    with name_scope(name, "mean"):
        keys = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
        total, count = (Variable(0.0, False, keys, name=each) for each in ("total", "count"))
        values = cast(values, float32)
        shares = ones_like(values) * (1 if weights is None else cast(weights, float32))
        updated = (
            total.assign_add(_math.reduce_sum(values * shares)),
            count.assign_add(_math.reduce_sum(shares)),
        )
        return _math.div_no_nan(total, count, "value"), _math.div_no_nan(*updated, "update_op")


def _of_pairs(type: str, compare: Any) -> Any:
    def metric(labels: Any, predictions: Any, weights: Any = None, *, name: Name = None) -> Any:
        def compared(labels: Any, predictions: Any) -> Any:
            if labels.shape != predictions.shape:  # Either may have a last axis of length one.
                shape = min(labels.shape, predictions.shape, key=len)
                if (*shape, 1) not in (labels.shape, predictions.shape):
                    raise ValueError("labels and predictions must have the same shape.")
                labels, predictions = labels.reshape(shape), predictions.reshape(shape)
            return compare(labels, predictions.astype(labels.dtype))

        return mean(
            op(type, compared, convert_to_tensor(labels), predictions), weights, name=name or type
        )

    return metric


accuracy = _of_pairs("accuracy", lambda labels, predictions: labels == predictions)
mean_squared_error = _of_pairs("mean_squared_error", lambda x, y: (x - y) ** 2)
mean_absolute_error = _of_pairs("mean_absolute_error", lambda x, y: abs(x - y))
__getattr__ = missing_names(__name__)
