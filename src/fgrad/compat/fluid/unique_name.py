"""Names that count up: "fc_0", "fc_1" and so on."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class UniqueNameGenerator:
    def __init__(self, prefix: str | None = None) -> None:
        self.ids: Counter[str] = Counter()
        self.prefix = prefix or ""

    def __call__(self, key: str) -> str:
        self.ids[key] += 1
        return f"{self.prefix}{key}_{self.ids[key] - 1}"


generator = UniqueNameGenerator()


def generate(key: str) -> str:
    return generator(key)


def switch(new_generator: UniqueNameGenerator | str | None = None) -> UniqueNameGenerator:
    """Count with another generator, or from zero with a prefix. Returns the old generator."""
    global generator
    is_made = isinstance(new_generator, UniqueNameGenerator)
    old, generator = generator, new_generator if is_made else UniqueNameGenerator(new_generator)  # type: ignore[assignment, arg-type]
    return old


@contextmanager
def guard(new_generator: UniqueNameGenerator | str | None = None) -> Iterator[None]:
    """Count from zero within the block, so that a model built twice gets the same names."""
    old = switch(new_generator)
    try:
        yield
    finally:
        switch(old)
