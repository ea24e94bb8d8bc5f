"""Fluid's schedules. `at` takes a step as a Python number or as a traced one."""

from collections.abc import Callable, Sequence
from typing import Any

from fgrad.compat.graph import decay
from fgrad.core.errors import located
from fgrad.learning import schedules
from fgrad.learning.schedules import choose


class LearningRateDecay:
    """An optimizer calls it once for each step. A subclass defines `at`, or `step`."""

    def __init__(self, begin: int = 0, step: int = 1, dtype: Any = "float32") -> None:
        self.step_num, self.step_size = begin, step

    def at(self, step: Any) -> Any:
        raise NotImplementedError

    def step(self) -> Any:
        return self.at(self.step_num)

    def __call__(self) -> Any:
        rate = self.step()
        self.step_num += self.step_size
        return rate


class PeriodicDecay(LearningRateDecay):
    formula: Callable[..., Any]

    def __init__(
        self, learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False,
        begin: int = 0, step: int = 1, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step)
        schedules.check_positive(decay_steps=decay_steps)
        self.learning_rate, self.decay_steps = learning_rate, decay_steps
        self.decay_rate, self.staircase = decay_rate, staircase

    def at(self, step: Any) -> Any:
        settings = self.decay_steps, self.decay_rate, self.staircase
        return self.formula(self.learning_rate, step, *settings)


class ExponentialDecay(PeriodicDecay):
    formula = staticmethod(decay.exponential)


class NaturalExpDecay(PeriodicDecay):
    formula = staticmethod(decay.natural_exp)


class InverseTimeDecay(PeriodicDecay):
    formula = staticmethod(decay.inverse_time)


class PolynomialDecay(LearningRateDecay):
    def __init__(
        self, learning_rate: float, decay_steps: int, end_learning_rate: float = 1e-4,
        power: float = 1.0, cycle: bool = False, begin: int = 0, step: int = 1,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step)
        schedules.check_positive(decay_steps=decay_steps)
        self.learning_rate = learning_rate
        self.settings = decay_steps, end_learning_rate, power, cycle

    def at(self, step: Any) -> Any:
        return decay.polynomial(self.learning_rate, step, *self.settings)


class PiecewiseDecay(LearningRateDecay):
    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], begin: int, step: int = 1,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step)
        if len(values) != len(boundaries) + 1:
            raise located(ValueError, "len(values) - len(boundaries) should be 1.")
        self.boundaries, self.values = list(boundaries), list(map(float, values))

    def at(self, step: Any) -> Any:
        rate = self.values[-1]
        for boundary, value in reversed(list(zip(self.boundaries, self.values))):
            rate = choose(step < boundary, value, rate)
        return rate


class CosineDecay(LearningRateDecay):
    def __init__(
        self, learning_rate: float, step_each_epoch: int, epochs: int, begin: int = 0,
        step: int = 1, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step)
        schedules.check_positive(step_each_epoch=step_each_epoch, epochs=epochs)
        self.learning_rate, self.epoch_steps, self.epochs = learning_rate, step_each_epoch, epochs

    def at(self, step: Any) -> Any:
        fraction = step // self.epoch_steps / self.epochs
        return schedules.cosine_between(self.learning_rate, 0.0, fraction)


class NoamDecay(LearningRateDecay):
    def __init__(
        self, d_model: int, warmup_steps: int, begin: int = 1, step: int = 1,
        dtype: Any = "float32", learning_rate: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(begin, step)
        self.peak, self.warmup_steps = learning_rate * d_model**-0.5, warmup_steps

    def at(self, step: Any) -> Any:
        rising = step * self.warmup_steps**-1.5
        return self.peak * choose(step < self.warmup_steps, rising, step**-0.5)


class LinearLrWarmup(LearningRateDecay):
    def __init__(
        self, learning_rate: Any, warmup_steps: int, start_lr: float, end_lr: float,
        begin: int = 1, step: int = 1, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step)
        self.later, self.warmup_steps = learning_rate, warmup_steps
        self.warmup = schedules.linear_schedule(start_lr, end_lr, warmup_steps)
        # A later schedule advances during the warm-up too.
        self.lead = getattr(learning_rate, "step_num", 0) - begin

    def at(self, step: Any, later: Any = None) -> Any:
        later = self.later if later is None else later
        later = later.at(step + self.lead) if isinstance(later, LearningRateDecay) else later
        return choose(step < self.warmup_steps, self.warmup(step), later)
