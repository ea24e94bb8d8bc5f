"""`tf.contrib.rnn`: older names for parts of `tf.nn`."""

# ruff: noqa: F401, I001
# fmt: off
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1.nn._recurrence import static_bidirectional_rnn, static_rnn
from fgrad.compat.tf1.nn.rnn_cell import (
    BasicLSTMCell, BasicRNNCell, DropoutWrapper, GRUCell, LSTMCell, LSTMStateTuple, MultiRNNCell,
    ResidualWrapper, RNNCell,
)

__getattr__ = missing_names(__name__)
