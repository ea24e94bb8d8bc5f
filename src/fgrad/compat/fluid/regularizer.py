"""Weight decay, which an optimizer adds to each gradient after clipping."""

from dataclasses import dataclass
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array


@dataclass(frozen=True)
class WeightDecayRegularizer:
    regularization_coeff: float = 0.0

    def slope(self, parameter: Array) -> Any:
        raise NotImplementedError


class L2DecayRegularizer(WeightDecayRegularizer):
    def slope(self, parameter: Array) -> Any:
        return float(self.regularization_coeff) * parameter


class L1DecayRegularizer(WeightDecayRegularizer):
    def slope(self, parameter: Array) -> Any:
        return float(self.regularization_coeff) * fnp.sign(parameter)


L1Decay, L2Decay = L1DecayRegularizer, L2DecayRegularizer
