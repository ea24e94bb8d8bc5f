"""Time every row of the table of functions (tests/functions), and list the slow ones.

    python benchmarks/sweep.py [--match REGEX] [--all]

Each row runs on large arrays, in NumPy or SciPy, uncompiled and compiled, with its gradient. Rows
that are printed run on small arrays too. Slow means, on large arrays, over twice the time of NumPy,
or a gradient (the function and its pullback) over five times the time of the function. Rows that
say why they must be slow are listed apart.
"""

import argparse
import functools
import math
import re
import sys
import time
import timeit
import warnings
from pathlib import Path

import numpy as np

import fgrad as fg

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from functions.table import all_rows

MOST_OVER_NUMPY, MOST_FOR_GRADIENT = 2, 5
SECONDS_PER_TIMING = 0.004
# Below this, a ratio compares the overheads of calls, not the work on the data.
LEAST_SECONDS = 20e-6
# A row's arrays stop growing once NumPy's call takes this long.
ENOUGH_SECONDS = 0.003
# A quick row that is over a limit is judged on arrays this much larger.
ENLARGEMENT, MOST_SECONDS_TO_ENLARGE = 8, 0.01


def wait_for_idle_threads():
    """After a call, OpenBLAS's threads spin for a while, and would slow whatever is timed next."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.001)
        if time.process_time() - before < 0.0005:
            return


def seconds(function, *args):
    """The best of three short loops, after a first call that traces and compiles."""

    def loop(count):
        start = time.perf_counter()
        for _ in range(count):
            function(*args)
        return (time.perf_counter() - start) / count

    function(*args)
    best = loop(1)
    if best > 5 * SECONDS_PER_TIMING:
        return best
    return min(best, *(loop(math.ceil(SECONDS_PER_TIMING / 3 / best)) for _ in range(2)))


def settled_seconds(function, *args):
    wait_for_idle_threads()
    return seconds(function, *args)


def draw(row, length):
    rng = np.random.default_rng(0)
    return [data.draw(rng, dict.fromkeys(row.letters, length)) for data in row.data]


def large_length(row, elements):
    """The length for all letters at which the largest argument or result has about this many
    elements, going by how each grows when the length doubles."""

    def sizes(length):
        arrays = draw(row, length)
        return [*map(np.size, arrays), sum(map(np.size, row.run(row.judge, arrays)))]

    lengths = [
        32 * (elements / after) ** (1 / max(round(math.log2(after / before)), 1))
        for before, after in zip(sizes(16), sizes(32))
        if after > before > 0
    ]
    return max(round(min(lengths)), row.shortest + 3)


def large_arrays(row):
    """With `row.large` elements, or with a quarter or a sixteenth of that if those take long."""
    for fraction in (16, 4):
        arrays = draw(row, large_length(row, row.large / fraction))
        call = row.bound(row.judge, arrays)
        if min(timeit.repeat(call, number=1, repeat=2)) > ENOUGH_SECONDS:
            return arrays
    return draw(row, large_length(row, row.large))


def gradient_of(function, xs, places):
    """The function and the pullback of a dense cotangent, or None if nothing is differentiable."""

    kept = [n for n, y in enumerate(function(*xs)) if np.result_type(y).kind in "fc"]

    def inexact(xs, *chosen):
        given = dict(zip(places, chosen))
        outputs = function(*[given.get(n, x) for n, x in enumerate(xs)])
        return [outputs[n] for n in kept]

    def gradient(xs, cotangents):
        ys, pullback = fg.vjp(functools.partial(inexact, xs), *[xs[n] for n in places])
        return ys, pullback(cotangents)

    cotangents = [fg.numpy.asarray(np.ones(y.shape, y.dtype)) for y in inexact(xs)]
    return (gradient, cotangents) if places and cotangents else (None, None)


def measure(row, arrays, with_gradient):
    places = row.traced(arrays)
    given, xs = [arrays[n] for n in places], [fg.numpy.asarray(arrays[n]) for n in places]
    judge, function = (row.partial(each, arrays, places) for each in (row.judge, row.function))
    converted = dict(enumerate(arrays)) | dict(zip(places, xs))
    timed = settled_seconds if with_gradient else seconds
    times = {
        "numpy": timed(row.bound(row.judge, arrays)),
        "uncompiled": timed(row.bound(row.function, converted.values())),
    }
    if row.abstract and places:
        times["compiled"] = timed(fg.jit(function), *xs)
    if not with_gradient:
        return times
    if any(np.may_share_memory(y, x) for y in judge(*given) for x in given):
        # A view costs nothing, but a compiled result and a gradient must each be written out.
        times["copy"] = seconds(lambda: [np.array(y) for y in judge(*given)])
    inexact = [n for n, x in enumerate(xs) if x.dtype.kind in "fc" and row.derivatives]
    gradient, cotangents = gradient_of(function, xs, inexact)
    if gradient:
        times["gradient"] = timed(gradient, xs, cotangents)
        if "compiled" in times:
            times["compiled gradient"] = timed(fg.jit(gradient), xs, cotangents)
    return times


def faults(row, times):
    """The ratios that are over a limit, each with the row's reason for that, if it has one."""
    floor = max(times.get("copy", 0), LEAST_SECONDS)
    limits = [
        ("uncompiled", "numpy", MOST_OVER_NUMPY, row.slow_value),
        ("compiled", "numpy", MOST_OVER_NUMPY, row.slow_value),
        ("gradient", "uncompiled", MOST_FOR_GRADIENT, row.slow_gradient),
        ("compiled gradient", "compiled", MOST_FOR_GRADIENT, row.slow_gradient),
    ]
    return {
        f"{a} {ratio:.1f}x {b}": reason
        for a, b, most, reason in limits
        if a in times and (ratio := times[a] / max(times[b], floor)) > most
    }


def warm_up():
    """Start the thread pools, fill the allocators, and let the processor's clock rise."""
    x, end = np.ones((500, 500)), time.perf_counter() + 1
    double = fg.jit(lambda x: x + x)
    while time.perf_counter() < end:
        double(x), fg.numpy.asarray(x) * 2, x @ x


def in_microseconds(times, names):
    return " ".join(f"{times[n] * 1e6:9.1f}" if n in times else f"{'-':>9}" for n in names)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--match", default="", help="only rows whose names match, as numpy.sum")
    parser.add_argument("--all", action="store_true", help="print the times of every row")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    columns = ["numpy", "uncompiled", "compiled", "gradient", "compiled gradient"]
    print(f"Microseconds. Small: {', '.join(columns[:3])}. Large: {', '.join(columns)}.")
    rows = [row for row in all_rows() if re.search(options.match, str(row))]
    slow, explained = 0, {}
    warm_up()
    for row in rows:
        large = measure(row, large_arrays(row), True) if row.large and row.letters else {}
        found = faults(row, large)
        if not all(found.values()) and large["numpy"] < MOST_SECONDS_TO_ENLARGE:
            # The function's arrays may have fitted in the cache, where the gradient's did not.
            large = measure(row, draw(row, large_length(row, ENLARGEMENT * row.large)), True)
            found = faults(row, large)
        if not (options.all or found):
            continue
        small = measure(row, draw(row, row.shortest + 3), False)
        times = f"{in_microseconds(small, columns[:3])} | {in_microseconds(large, columns)}"
        line = f"{row.call_text[:64]:64} {times}  {'; '.join(found)}"
        slow += not all(found.values())
        if found and all(found.values()):
            explained.setdefault(" ".join(dict.fromkeys(found.values())), []).append(line)
        else:
            print(line, flush=True)
    for reason, lines in explained.items():
        print(f"\n{reason}", *lines, sep="\n")
    count = sum(map(len, explained.values()))
    print(f"\n{slow} of {len(rows)} rows are over a limit, and {count} more for a stated reason.")


if __name__ == "__main__":
    main()
