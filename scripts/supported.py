"""Rewrite the generated tables in docs/numpy.md, from the package and from tests/functions."""

import ast
import inspect
import re
import sys
from pathlib import Path

import fgrad.numpy as fnp

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from functions.table import all_rows  # noqa: E402

PAGE = ROOT / "docs" / "numpy.md"
TABLE = re.compile(r"(?<=<!-- generated -->\n).*?(?=<!-- end -->)", re.DOTALL)
AREAS = {
    "Making arrays": "creation grids",
    "Shapes and dtypes": "introspection",
    "Rearranging": "manipulation assembly padding",
    "Picking and replacing": "selection mapping",
    "Elementwise": "ufuncs pointwise bits",
    "Reductions": "reductions",
    "Statistics": "statistics quantiles histograms",
    "Sorting, searching and sets": "sorting searching sets",
    "Products": "products einstein",
    "Sampled data": "calculus",
    "Polynomials": "polynomials",
}
SIZES = {"size", "length", "total_repeat_length"}


def names_by_module():
    statements = ast.parse(inspect.getsource(fnp)).body
    imports = [node for node in statements if isinstance(node, ast.ImportFrom)]
    return {node.module: [alias.name for alias in node.names] for node in imports}


def is_function(member):
    return callable(member) and not inspect.isclass(member)


def listed(namespace, names):
    def entry(name):
        member = getattr(namespace, name)
        is_sized = inspect.isfunction(inspect.unwrap(member)) and SIZES & set(
            inspect.signature(member).parameters
        )
        return f"`{name}`" + "†" * bool(is_sized)

    return " ".join(entry(name) for name in sorted(names) if not name.startswith("_"))


def table():
    imported = names_by_module()
    rows = {
        area: listed(fnp, [name for m in modules.split() for name in imported[f"fgrad.numpy.{m}"]])
        for area, modules in AREAS.items()
    }
    for name in ("linalg", "fft"):
        module = getattr(fnp, name)
        rows[f"`{name}`"] = listed(
            module, [n for n in module.__all__ if is_function(getattr(module, n))]
        )
    rows["NumPy's own objects"] = listed(fnp, imported["numpy"])
    count = sum(is_function(getattr(fnp, name)) for name in fnp.__all__)
    lines = [
        f"The top level has {count} functions.",
        "",
        "| Area | Names |",
        "|---|---|",
    ]
    return "\n".join([*lines, *(f"| {area} | {names} |" for area, names in rows.items()), ""])


def exceptions():
    reasons = {}
    for row in all_rows():
        for what, reason in (("Value", row.slow_value), ("Gradient", row.slow_gradient)):
            if reason:
                reasons.setdefault((what, reason), []).append(f"`{row.call_text}`")
    lines = [f"| {what} | {' '.join(calls)} | {why} |" for (what, why), calls in reasons.items()]
    return "\n".join(
        ["| Slow | Calls, with arrays as their shapes | Why |", "|---|---|---|", *lines, ""]
    )


def current_page():
    tables = iter([exceptions(), table()])
    return TABLE.sub(lambda _: next(tables), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
