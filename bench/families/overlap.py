"""Check that splits are disjoint (appendix C.3)."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from relayloop.bench.families.family import Family
from relayloop.bench.prompts.render import render
from relayloop.common.errors import InputError


def check_disjoint(families: Iterable[Family]) -> None:
    """Check that no data leaks between splits.

    Parameters
    ----------
    families
        Families of any splits.

    Raises
    ------
    InputError
        If two families of different splits share an id, all other fields, their latent evidence or
        a prompt.
    """
    first_family_by_key: dict[tuple[str, Hashable], Family] = {}
    for family in families:
        for description, value in _iter_overlap_keys(family):
            other = first_family_by_key.setdefault((description, value), family)
            if other.split != family.split:
                raise InputError(
                    f"the splits {other.split!r} and {family.split!r} overlap: "
                    f"{other.id} and {family.id} share {description}"
                )


def _iter_overlap_keys(family: Family) -> Iterator[tuple[str, Hashable]]:
    """Yield each value that no other split may have, after its description for error messages."""
    yield "an id", family.id
    yield "their whole state", repr(replace(family, id="", split=""))
    source_names = list(family.context.sources)
    observations = (family.base, family.first, family.second, family.probe, family.same_source)
    latent_evidence = (
        family.context.prior,
        *family.context.sources.values(),
        *((source_names.index(source), outcome) for source, outcome in observations),
    )
    yield "their latent evidence", latent_evidence
    for transcript in family.views().values():
        yield "a prompt", render(transcript)
