"""`ParamAttr`: how a layer is to make one parameter."""

from dataclasses import dataclass
from typing import Any

from fgrad.compat.fluid.initializer import Initializer
from fgrad.compat.fluid.regularizer import WeightDecayRegularizer
from fgrad.core.errors import located


@dataclass
class ParamAttr:
    """`learning_rate` multiplies the optimizer's, and `regularizer` replaces the optimizer's."""

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    trainable: bool = True
    do_model_average: bool = True


def as_attr(given: Any) -> ParamAttr | None:
    """Any of the short forms that layers take. False, for no parameter, gives None."""
    if given is None or isinstance(given, bool):
        return None if given is False else ParamAttr()
    if isinstance(given, ParamAttr):
        return given
    if isinstance(given, str):
        return ParamAttr(given)
    if isinstance(given, Initializer):
        return ParamAttr(initializer=given)
    if isinstance(given, WeightDecayRegularizer):
        return ParamAttr(regularizer=given)
    raise located(TypeError, f"cannot use a {type(given).__name__} as a ParamAttr.")
