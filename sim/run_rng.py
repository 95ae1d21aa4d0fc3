"""The random draws of one run."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from itertools import count

from relayloop.common.rng import draw_uniform, hash_key


@dataclass(slots=True)
class _Usage:
    was_used: bool = False


class RunRng:
    """Draws that depend on the seed, the world and a purpose, and never on earlier draws.

    Two conditions therefore get the same draw for the same purpose, which pairs their runs.
    The strings in a purpose are part of the key: changing one changes results.
    """

    def __init__(self, seed: int, family_id: str | None, replicate: int) -> None:
        self._key: tuple[object, ...] = seed, family_id, replicate
        self._usage = _Usage()

    @property
    def was_used(self) -> bool:
        """Whether any draw has been made in this run, in any episode."""
        return self._usage.was_used

    def derive_episode_rng(self, episode: int) -> "RunRng":
        """Return the draws of one `episode`. This object's own draws hold for the whole run."""
        if episode == 0:
            return self
        derived = copy(self)
        derived._key = (*self._key, "episode", episode)
        return derived

    def draw_uniform(self, *purpose: object) -> float:
        """Return the draw from [0, 1) for `purpose`."""
        self._usage.was_used = True
        return draw_uniform(*self._key, *purpose)

    def create_sequence(self, *purpose: object) -> Callable[[], float]:
        """Return a function that returns the successive draws for `purpose`."""
        counter = count()
        return lambda: self.draw_uniform(*purpose, next(counter))

    def derive_mesa_seed(self) -> int:
        """Return the seed of the Mesa model's `random` and `rng`."""
        return hash_key(*self._key, "mesa") % 2**63
