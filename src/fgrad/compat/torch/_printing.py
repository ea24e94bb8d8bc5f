"""Tensors as PyTorch prints them: one notation and one width for all the elements shown."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fgrad.compat.torch._dtypes import DEFAULTS, scalar_dtype

Values = np.ndarray[Any, Any]

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": np.inf, "edgeitems": 3, "linewidth": 80},
}
_options: dict[str, Any] = {**_PROFILES["default"], "sci_mode": None}
_PREFIX = "tensor("


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    given = zip(_PROFILES["default"], (precision, threshold, edgeitems, linewidth))
    _options.update(_PROFILES[profile] if profile else {}, sci_mode=sci_mode)
    _options.update({name: value for name, value in given if value is not None})


def _formatter(shown: Values) -> tuple[Callable[[Any], str], int]:
    """How to write one element, and the width to pad it to."""
    if shown.dtype.kind != "f":
        return str, max(len(str(x)) for x in shown.flat)
    telling = shown[np.isfinite(shown) & (shown != 0)].astype(np.float64)
    sizes = np.abs(telling)
    whole = bool((telling == np.ceil(telling)).all())
    scientific = _options["sci_mode"]
    if scientific is None and sizes.size:
        least, most = sizes.min(), sizes.max()
        scientific = most > 1000 * least or most > 1e8 or (least < 1e-4 and not whole)

    def write(x: Any) -> str:
        if whole and not scientific:
            return f"{x:.0f}." if np.isfinite(x) else str(x)
        return f"{x:.{_options['precision']}{'e' if scientific else 'f'}}"

    return write, max((len(write(x)) for x in telling), default=1)


def _element_writer(shown: Values) -> tuple[Callable[[Any], str], int]:
    write, width = _formatter(shown.real)
    if shown.dtype.kind != "c":
        return (lambda x: write(x).rjust(width)), width
    write_imaginary, more = _formatter(shown.imag)

    def write_complex(x: Any) -> str:
        imaginary = write_imaginary(x.imag)
        return f"{write(x.real).rjust(width)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"

    return write_complex, width + more + 1


def _body(values: Values) -> str:
    edge = _options["edgeitems"]

    def kept(extent: int) -> list[int | None]:
        if values.size > _options["threshold"] and extent > 2 * edge:
            return [*range(edge), None, *range(extent - edge, extent)]
        return list(range(extent))

    shown = values[np.ix_(*[[i for i in kept(n) if i is not None] for n in values.shape])]
    write, width = _element_writer(np.asarray(shown))

    def nested(part: Values, indent: int) -> str:
        if not part.ndim:
            return write(part[()])
        if part.ndim > 1:
            rows = ["..." if i is None else nested(part[i], indent + 1) for i in kept(len(part))]
        else:
            items = [" ..." if i is None else write(part[i]) for i in kept(len(part))]
            count = max(1, (_options["linewidth"] - indent) // (width + 2))
            rows = [", ".join(items[i : i + count]) for i in range(0, len(items), count)]
        return "[" + ("," + "\n" * max(part.ndim - 1, 1) + " " * (indent + 1)).join(rows) + "]"

    return nested(values, len(_PREFIX))


def tensor_text(values: Values, *suffixes: str, device: str = "cpu") -> str:
    if values.size:
        text, implied = _body(values), values.dtype == scalar_dtype(values.dtype.kind)
    else:
        text, implied = "[]", values.dtype == DEFAULTS.floating
    size = [f"size={values.shape}"] if not values.size and values.ndim != 1 else []
    text = _PREFIX + text
    used = len(text) - text.rfind("\n") + 1
    place = [] if device == "cpu" else [f"device={device!r}"]
    for suffix in (*place, *size, *([] if implied else [f"dtype=torch.{values.dtype}"]), *suffixes):
        if used + len(suffix) + 2 > _options["linewidth"]:
            text, used = f"{text},\n{' ' * len(_PREFIX)}{suffix}", len(_PREFIX) + len(suffix)
        else:
            text, used = f"{text}, {suffix}", used + len(suffix) + 2
    return text + ")"
