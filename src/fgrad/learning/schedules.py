"""Schedules: functions from the number of steps taken to a rate.

They take traced counts as well as Python integers, which give Python floats at Python's speed.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import fgrad.numpy as fnp
from fgrad.core.array import Array
from fgrad.core.errors import located

Schedule = Callable[[Any], Any]


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, Array):
        return fnp.where(condition, if_true, if_false)
    return if_true if condition else if_false


def cosine_between(start: Any, end: Any, fraction: Any) -> Any:
    """Half a cosine wave, from `start` at fraction 0 to `end` at 1."""
    cosine = fnp.cos if isinstance(fraction, Array) else math.cos
    return end + (start - end) * (1 + cosine(math.pi * fraction)) / 2


def line_between(start: Any, end: Any, fraction: Any) -> Any:
    return start + (end - start) * fraction


def progress(step: Any, steps: int) -> Any:
    """The fraction of `steps` that has been taken, at most 1."""
    return choose(step < steps, step / steps, 1.0) if steps else 1.0


def check_positive(**counts: float) -> None:
    for name, count in counts.items():
        if not count > 0:
            raise located(ValueError, f"`{name}` must be positive, not {count}.")


def linear_schedule(start: float, end: float, steps: int) -> Schedule:
    """A straight line from `start` to `end`, where it stays."""
    check_positive(steps=steps)
    return lambda step: line_between(start, end, progress(step, steps))


def cosine_schedule(start: float, steps: int, end: float = 0.0) -> Schedule:
    """Half a cosine wave from `start` to `end`, where it stays."""
    check_positive(steps=steps)
    return lambda step: cosine_between(start, end, progress(step, steps))


def exponential_schedule(
    start: float, factor: float, every: int = 1, staircase: bool = False
) -> Schedule:
    """`start`, multiplied by `factor` in each period of `every` steps, smoothly or at its end."""
    check_positive(every=every)
    return lambda step: start * float(factor) ** (step // every if staircase else step / every)


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """One schedule after another. Each later one counts its steps from its boundary."""
    if len(schedules) != len(boundaries) + 1 or sorted(boundaries) != list(boundaries):
        raise located(ValueError, "give one boundary between each two schedules, in order.")

    def schedule(step: Any) -> Any:
        rate = schedules[0](step)
        for boundary, later in zip(boundaries, schedules[1:]):
            since = choose(step < boundary, 0, step - boundary)
            rate = choose(step < boundary, rate, later(since))
        return rate

    return schedule


def warmup_cosine_schedule(peak: float, warmup: int, steps: int, end: float = 0.0) -> Schedule:
    """A line from 0 to `peak` over `warmup` steps, then a cosine that reaches `end` at `steps`."""
    decay = cosine_schedule(peak, steps - warmup, end)
    return (
        join_schedules([linear_schedule(0.0, peak, warmup), decay], [warmup]) if warmup else decay
    )
