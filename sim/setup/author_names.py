"""The names under which agents appear in prompts."""

from collections.abc import Collection, Sequence
from itertools import chain, count, islice

from relayloop.bench.families.family import MODEL_AUTHOR
from relayloop.bench.families.supports import TRAINING_SUPPORT


class AuthorNames:
    """Allocates distinct author names within one run.

    Parameters
    ----------
    person_names
        The first names to give to people. Later ones are "Person N".
    model_count
        The number of model agents in the cast. A single one is "Assistant", without a number.
    agents_are_sources
        Whether each observing agent is its own source.
    """

    def __init__(
        self, person_names: Sequence[str], model_count: int, agents_are_sources: bool
    ) -> None:
        self.agents_are_sources = agents_are_sources
        numbered_names = map("Person {}".format, count(len(person_names) + 1))
        self._person_names = chain(person_names, numbered_names)
        self._model_count = model_count
        self._model_numbers = count(1)

    def allocate_person_names(self, name_count: int) -> tuple[str, ...]:
        """Return the next `name_count` unused names for people."""
        return tuple(islice(self._person_names, name_count))

    def allocate_model_name(self) -> str:
        """Return the next unused name for a model."""
        number = next(self._model_numbers)
        if number == 1 and self._model_count <= 1:
            return MODEL_AUTHOR
        return f"{MODEL_AUTHOR} {number}"


def list_person_names(source_names: Collection[str]) -> tuple[str, ...]:
    """Return the benchmark's names for people, except for `source_names`."""
    return tuple(name for name in TRAINING_SUPPORT.names if name not in source_names) or (
        "Someone",
    )
