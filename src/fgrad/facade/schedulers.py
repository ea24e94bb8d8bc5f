"""Schedulers, which set an optimizer's rates between steps, as PyTorch's do.

Most multiply the rate that they find, so that several can act on one optimizer.
"""

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fgrad.core.cells import is_capturing
from fgrad.core.errors import located
from fgrad.facade.optimizer_base import Optimizer
from fgrad.learning.arguments import one_of
from fgrad.learning.schedules import check_positive, cosine_between, line_between, progress


def _per_group(optimizer: Optimizer, value: Any, name: str) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(value, (list, tuple)):
        return [value] * count
    if len(value) != count:
        raise located(ValueError, f"`{name}` has {len(value)} values for {count} groups.")
    return list(value)


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`, the rates for `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise located(TypeError, f"{type(optimizer).__name__} is not an Optimizer.")
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise located(KeyError, "to resume a schedule, load the optimizer's state first.")
            group.setdefault("initial_lr", group["lr"])
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        # A resumed optimizer already has the rate of this epoch.
        self._resuming = last_epoch != -1
        self.step()
        del self._resuming

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._rates()

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr().")

    def get_last_lr(self) -> list[float]:
        return self._rates() if is_capturing() else self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to the given one."""
        if self.optimizer._schedule_later(self, lambda own, _: LRScheduler.step(own, epoch)):
            return
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._rates_from_start())

    def _rates_from_start(self) -> list[float]:
        return self.get_lr()

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer and the functions that the constructor was given."""
        return {k: v for k, v in vars(self).items() if k not in ("optimizer", "lr_lambdas")}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        vars(self).update(state_dict)


class _Scaling(LRScheduler):
    """The rate is `floor + (base - floor) * scale(epoch)`, reached from the rate before."""

    eta_min = 0.0

    def scale(self, epoch: int) -> float:
        raise NotImplementedError

    def _scaled(self, rates: Iterable[float], factor: float) -> list[float]:
        return [self.eta_min + (rate - self.eta_min) * factor for rate in rates]

    def _rates_from_start(self) -> list[float]:
        return self._scaled(self.base_lrs, self.scale(self.last_epoch))

    def get_lr(self) -> list[float]:
        if getattr(self, "_resuming", False):
            return self._rates()
        before = self.scale(self.last_epoch - 1) if self.last_epoch > 0 else 1.0
        if before == 0:
            return self._rates_from_start()
        factor = self.scale(self.last_epoch) / before
        return self._rates() if factor == 1 else self._scaled(self._rates(), factor)


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` after each `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        check_positive(step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def scale(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` in each epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self.milestones, self.gamma = sorted(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def scale(self, epoch: int) -> float:
        return self.gamma ** bisect.bisect_right(self.milestones, epoch)


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def scale(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0


class LinearLR(_Scaling):
    """Moves a factor on the rate along a straight line, over `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0,
        total_iters: int = 5, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def scale(self, epoch: int) -> Any:
        return line_between(self.start_factor, self.end_factor, progress(epoch, self.total_iters))


class CosineAnnealingLR(_Scaling):
    """Follows a cosine down to `eta_min` in `T_max` epochs, and then up again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        check_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def scale(self, epoch: int) -> Any:
        return cosine_between(1, 0, epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosines down to `eta_min`: the first takes `T_0` epochs, each next `T_mult` times more."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if T_0 <= 0 or T_mult < 1:
            raise located(ValueError, "`T_0` must be positive, and `T_mult` at least 1.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        period = self.T_0
        epoch = self.last_epoch % period if self.T_mult == 1 else self.last_epoch
        while epoch >= period:
            epoch, period = epoch - period, period * self.T_mult
        return [cosine_between(base, self.eta_min, epoch / period) for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """The first rate times a function of the epoch; one function, or one for each group."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, lr_lambda, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            base * scale(self.last_epoch) for base, scale in zip(self.base_lrs, self.lr_lambdas)
        ]


class OneCycleLR(LRScheduler):
    """Rises to `max_lr` and falls far below the start, while the momentum does the opposite."""

    def __init__(
        self, optimizer: Optimizer, max_lr: Any, total_steps: int | None = None,
        epochs: int | None = None, steps_per_epoch: int | None = None, pct_start: float = 0.3,
        anneal_strategy: str = "cos", cycle_momentum: bool = True, base_momentum: Any = 0.85,
        max_momentum: Any = 0.95, div_factor: float = 25.0, final_div_factor: float = 1e4,
        three_phase: bool = False, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        one_of("anneal_strategy", anneal_strategy, "cos", "linear")
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps <= 0 or not 0 <= pct_start <= 1:
            problem = "give total_steps, or epochs and steps_per_epoch, and a pct_start in [0, 1]."
            raise located(ValueError, problem)
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise located(ValueError, "cycle_momentum needs an optimizer with momentum or betas.")
        self.anneal_strategy, self.cycle_momentum = anneal_strategy, cycle_momentum
        peak = pct_start * self.total_steps - 1
        self.turns = [0, peak, *[2 * peak] * three_phase, self.total_steps - 1]
        given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        columns = [_per_group(optimizer, value, name) for name, value in given.items()]
        # For each group, the rate and the momentum at each turn.
        self.rates, self.momenta = [], []
        for group, top, low, high in zip(optimizer.param_groups, *columns):
            start = group["initial_lr"] = top / div_factor
            self.rates.append([start, top, *[start] * three_phase, start / final_div_factor])
            self.momenta.append([high, low, high, high])
        super().__init__(optimizer, last_epoch)

    def _now(self, values: Sequence[float]) -> Any:
        phase = min(bisect.bisect_left(self.turns, self.last_epoch, 1), len(self.turns) - 1)
        start, end = self.turns[phase - 1 : phase + 1]
        between = cosine_between if self.anneal_strategy == "cos" else line_between
        fraction = (self.last_epoch - start) / (end - start) if end != start else 1
        return between(values[phase - 1], values[phase], fraction)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise located(ValueError, f"the cycle ended after its {self.total_steps} steps.")
        for group, momenta in zip(self.optimizer.param_groups * self.cycle_momentum, self.momenta):
            if "betas" in group:
                group["betas"] = (self._now(momenta), group["betas"][1])
            else:
                group["momentum"] = self._now(momenta)
        return list(map(self._now, self.rates))


class SequentialLR(LRScheduler):
    """Hands over from one scheduler to the next at each milestone."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if len(milestones) != len(schedulers) - 1 or any(
            a > b for a, b in itertools.pairwise(milestones)
        ):
            raise located(ValueError, "give one milestone between each two schedulers, in order.")
        if any(each.optimizer is not optimizer for each in schedulers):
            raise located(ValueError, "all the schedulers must belong to this optimizer.")
        self.schedulers, self.milestones = list(schedulers), list(milestones)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        turn = bisect.bisect_right(self.milestones, self.last_epoch)
        epoch = self.last_epoch - [0, *self.milestones][turn]
        scheduler = self.schedulers[turn]
        if epoch and scheduler.last_epoch == epoch - 1:
            scheduler.step()
        else:
            scheduler.step(epoch)
        return self._rates()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "schedulers": [s.state_dict() for s in self.schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for scheduler, state in zip(self.schedulers, state_dict["schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict({**state_dict, "schedulers": self.schedulers})


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for `patience` epochs."""

    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10,
        threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0, min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:  # fmt: skip
        one_of("mode", mode, "min", "max")
        one_of("threshold_mode", threshold_mode, "rel", "abs")
        if factor >= 1:
            raise located(ValueError, f"`factor` must be below 1, not {factor}.")
        _per_group(optimizer, min_lr, "min_lr")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.min_lr, self.eps = cooldown, min_lr, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def _improves(self, value: float) -> bool:
        margin = self.threshold * (-1 if self.mode == "min" else 1)
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        if is_capturing():
            problem = "ReduceLROnPlateau needs the metric's value, so it cannot step under jit."
            raise located(RuntimeError, problem, "Call it after the compiled function.")
        value = float(metrics.item() if hasattr(metrics, "item") else metrics)
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            floors = _per_group(self.optimizer, self.min_lr, "min_lr")
            lower = [max(rate * self.factor, floor) for rate, floor in zip(rates, floors)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lower)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_rates(rates)
