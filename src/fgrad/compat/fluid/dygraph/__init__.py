"""Dygraph mode, in which layers run at once."""

from fgrad.compat.fluid._decay import (
    CosineDecay,
    ExponentialDecay,
    InverseTimeDecay,
    LearningRateDecay,
    LinearLrWarmup,
    NaturalExpDecay,
    NoamDecay,
    PiecewiseDecay,
    PolynomialDecay,
)  # fmt: skip
from fgrad.compat.fluid._eager import BackwardStrategy
from fgrad.compat.fluid._refusals import missing_names
from fgrad.compat.fluid.dygraph.base import (
    disable_dygraph,
    enable_dygraph,
    enabled,
    grad,
    guard,
    no_grad,
    to_variable,
)  # fmt: skip
from fgrad.compat.fluid.dygraph.checkpoint import load_dygraph, save_dygraph
from fgrad.compat.fluid.dygraph.layers import Layer, LayerList, ParameterList, Sequential
from fgrad.compat.fluid.dygraph.nn import (
    BatchNorm,
    Conv2D,
    Conv2DTranspose,
    Dropout,
    Embedding,
    LayerNorm,
    Linear,
    Pool2D,
)  # fmt: skip

__getattr__ = missing_names(__name__)
__all__ = [
    "BackwardStrategy", "BatchNorm", "Conv2D", "Conv2DTranspose", "CosineDecay", "Dropout",
    "Embedding", "ExponentialDecay", "InverseTimeDecay", "Layer", "LayerList", "LayerNorm",
    "LearningRateDecay", "Linear", "LinearLrWarmup", "NaturalExpDecay", "NoamDecay",
    "ParameterList", "PiecewiseDecay", "PolynomialDecay", "Pool2D", "Sequential", "disable_dygraph",
    "enable_dygraph", "enabled", "grad", "guard", "load_dygraph", "no_grad", "save_dygraph",
    "to_variable",
]  # fmt: skip
