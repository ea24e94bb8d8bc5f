"""The collective in a world of one. `tests/distributed/` runs it on several ranks."""

from fgrad.distributed.messages import Route
from fgrad.distributed.primitive import collective_p, exchange
from primitive_cases import Case, shaped

CASES = [
    Case(
        collective_p,
        lambda x, y, kind=kind: exchange([x, y], Route(kind, kind, ("[0]", "[1]"))),
        lambda x, y, judge=judge: [judge(x), judge(y)],
        [shaped((1, 2, 3), (1,)), shaped((1, 0), (1, 67))],
        label=kind,
    )
    for kind, judge in {
        "sum": lambda x: x,
        "broadcast": lambda x: x,
        "gather": lambda x: x[None],
        "scatter": lambda x: x[0],
    }.items()
]
