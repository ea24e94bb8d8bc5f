"""`tf.summary`: scalars and histograms for TensorBoard. tensorboardX encodes and writes them."""

import os
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fgrad.compat.tf1._arrays import Name, identity
from fgrad.compat.tf1._graph import GraphKeys, get_collection
from fgrad.compat.tf1._refusals import missing_names, unsupported
from fgrad.compat.tf1._tensor import Summary, graph_of, of_kind
from fgrad.core.errors import located


def _library() -> Any:
    try:
        import tensorboardX.summary
    except ImportError:
        advice = 'Install it with `pip install ".[tensorboard]"` in the folder of fgrad.'
        raise located(ImportError, "tf.summary needs tensorboardX.", advice) from None
    return tensorboardX


def _of_tensor(name: str, x: Any, encode: Callable[[str, Any], Any], collections: Any) -> Summary:
    part = lambda value: encode(made.op.name, value).SerializeToString()
    made: Summary = Summary(
        x.graph, [(identity(x), part)], name.replace(" ", "_").replace(":", "_")
    )
    for key in [GraphKeys.SUMMARIES] if collections is None else collections:
        x.graph.add_to_collection(key, made)
    return made


def scalar(name: str, tensor: Any, collections: Any = None) -> Summary:
    x, encode = of_kind(tensor, "iuf", "a summary"), _library().summary.scalar
    x.shape.assert_is_compatible_with([])
    return _of_tensor(name, x, encode, collections)


def histogram(name: str, values: Any, collections: Any = None) -> Summary:
    """It counts the finite values."""
    summary = _library().summary

    def encode(tag: str, x: Any) -> Any:
        finite = np.extract(np.isfinite(x), x)
        return summary.histogram(tag, finite, 30) if finite.size else summary.Summary()

    return _of_tensor(name, of_kind(values, "iuf", "a summary"), encode, collections)


def merge(inputs: Any, *, name: Name = None) -> Summary:
    inputs = list(inputs)
    if not all(isinstance(x, Summary) for x in inputs):
        raise located(TypeError, f"only summaries can be merged, not {inputs!r}.")
    parts = [part for x in inputs for part in x.parts]
    return Summary(graph_of(inputs), parts, name or "Merge/MergeSummary")


def merge_all(key: str = GraphKeys.SUMMARIES, scope: Name = None, name: Name = None) -> Any:
    found = get_collection(key, scope)
    return merge(found, name=name) if found else None


class FileWriter:
    def __init__(
        self, logdir: Any, graph: Any = None, max_queue: int = 10, flush_secs: float = 120,
        graph_def: Any = None, filename_suffix: str | None = None,
    ) -> None:  # fmt: skip
        unsupported("FileWriter", graph_def=graph_def)
        self._logdir = os.fspath(logdir)
        self._writer = _library().FileWriter(
            self._logdir, max_queue, flush_secs, filename_suffix or ""
        )
        if graph is not None:
            self.add_graph(graph)

    def get_logdir(self) -> Any:
        return self._logdir

    def add_graph(self, graph: Any, global_step: Any = None) -> None:
        warnings.warn("fgrad writes summaries for TensorBoard, but not the graph.", stacklevel=2)

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        if not isinstance(summary, bytes):
            problem = f"add_summary takes what Session.run gave for a summary, not {summary!r}."
            raise located(TypeError, problem)
        self._writer.add_summary(_library().summary.Summary.FromString(summary), global_step)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


__getattr__ = missing_names(__name__)
