"""Draw the ratios that compare.py printed.

python compare.py fgrad.jit jax.jit torch.compile | python chart.py > ../docs/performance.svg
"""

import math
import re
import sys

LEFT, TOP, ROW, DECADE = 150, 44, 30, 210
COLOURS = {"small": "#8ab4d8", "large": "#1f5a8f"}


def position(ratio):
    return round(LEFT + 30 + DECADE * math.log10(ratio), 1)


def text(x, y, content, anchor="start"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{content}</text>'


def main():
    rows = re.findall(r"^(\w+) (small|large) .* ([\d.]+)$", sys.stdin.read(), re.MULTILINE)
    names = list(dict.fromkeys(name for name, _, _ in rows))
    bottom = TOP + ROW * len(names)
    shapes = [text(LEFT + 30, 20, "Speed relative to the faster of jax.jit and torch.compile")]
    for ratio in (1, 2, 5, 10, 20, 50, 100):
        x = position(ratio)
        shapes.append(f'<path d="M{x} {TOP - 6}V{bottom}" stroke="#ddd"/>')
        shapes.append(text(x, bottom + 16, f"{ratio}&#215;", "middle"))
    shapes += [text(LEFT, TOP + ROW * n + 16, name, "end") for n, name in enumerate(names)]
    for name, size, ratio in rows:
        y, end = (
            TOP + ROW * names.index(name) + (18 if size == "large" else 6),
            position(float(ratio)),
        )
        shapes.append(
            f'<path d="M{position(1)} {y}H{end}" stroke="{COLOURS[size]}" stroke-width="10"/>'
        )
        shapes.append(text(max(end, position(1)) + 4, y + 4, f"{float(ratio):.1f} {size}"))
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {bottom + 28}"')
    print(
        ' font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>'
    )
    print(*shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
