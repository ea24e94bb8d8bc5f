"""The few parts of `tf.contrib` that textbooks use."""

from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1.contrib import layers, rnn, seq2seq  # noqa: F401

__getattr__ = missing_names(__name__)
