"""The one random key that modules draw on. It is a cell, so compiled steps advance it too."""

import secrets
from typing import Any, Self

from fgrad import compiler, random  # noqa: F401 - the default key is computed on import
from fgrad.core.array import Array
from fgrad.core.cells import Cell
from fgrad.core.operation import operation


@operation(1)
def _split(key: Array) -> Any:
    return tuple(random.split(key))


class Generator:
    """A stream of keys. Until it is seeded, it differs from run to run."""

    def __init__(self) -> None:
        self.seed = secrets.randbits(63)
        self._key = Cell(random.key(self.seed))

    def manual_seed(self, seed: int) -> Self:
        """Make what is drawn from here on repeatable."""
        self._key.set(random.key(seed))
        self.seed = seed
        return self

    def get_state(self) -> Any:
        """The current key, to save with a checkpoint."""
        return self._key.get()

    def set_state(self, state: Any) -> None:
        """Go on from a key that was saved with a checkpoint."""
        self._key.set(random.wrap_key_data(state))

    def next_key(self) -> Any:
        """A key that has not been used before."""
        kept, given = _split(self._key.get())
        self._key.set(kept)
        return given


default_generator = Generator()
manual_seed, next_key = default_generator.manual_seed, default_generator.next_key
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state
