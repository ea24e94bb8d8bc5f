"""The decays of a learning rate that both dialects have. A step is a Python or a traced number."""

import math
from collections.abc import Callable
from typing import Any

from fgrad.learning.schedules import choose, line_between


def _by_periods(factor: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def decayed(start: Any, step: Any, period: Any, rate: Any, staircase: bool) -> Any:
        return start * factor(rate, step // period if staircase else step / period)

    return decayed


exponential = _by_periods(lambda rate, periods: rate**periods)
natural_exp = _by_periods(lambda rate, periods: math.e ** (-rate * periods))
inverse_time = _by_periods(lambda rate, periods: 1 / (1 + rate * periods))


def polynomial(start: Any, step: Any, steps: Any, end: Any, power: Any, cycle: bool) -> Any:
    """With `cycle`, the end moves to the next multiple of `steps` each time that it is passed."""
    if cycle:
        steps = choose(step > steps, -(-step // steps) * steps, steps)
    return line_between(end, start, (1 - choose(step < steps, step, steps) / steps) ** power)
