"""The scenarios, populations, training presets and adapters that are shipped with the package."""

from collections.abc import Mapping
from pathlib import Path

from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.models.adapters.card import BUNDLED_ADAPTERS, AdapterCard, find_adapter
from relayloop.scenarios import SCENARIOS
from relayloop.sim.scenario.populations import POPULATIONS
from relayloop.train import PRESETS


def build_catalog() -> dict[str, dict[str, str]]:
    """Return the one-line description of each shipped item, by category and then by name."""
    return {
        "Scenarios": _read_descriptions(SCENARIOS),
        "Populations": {
            name: f"{population.summary} ({population.source})"
            for name, population in POPULATIONS.items()
        },
        "Training presets": _read_descriptions(PRESETS),
        "Adapters": {
            name: f"The {card.config['objective']} objective on {card.base_model}"
            for name, card in read_bundled_cards().items()
        },
    }


def read_bundled_cards() -> dict[str, AdapterCard]:
    """Return the card of each bundled adapter, by its name `bundled:NAME`."""
    adapters = (find_adapter(f"bundled:{name}") for name in BUNDLED_ADAPTERS)
    return {adapter.name: adapter.card for adapter in adapters if adapter.card}


def copy_shipped_file(name: str, destination: Path | None = None) -> Path:
    """Copy a shipped scenario or training preset to a new file.

    Parameters
    ----------
    name
        The scenario's or preset's name, in any case.
    destination
        The file to create. By default `NAME.toml` in the working directory.

    Returns
    -------
    Path
        The new file.

    Raises
    ------
    InputError
        If `name` is unknown, or `destination` exists or cannot be written.
    """
    paths = SCENARIOS | PRESETS
    if name.lower() not in paths:
        raise make_unknown_name_error("scenario or preset", name, paths)
    source = paths[name.lower()]
    destination = destination or Path(source.name)
    try:
        with destination.open("xb") as file:
            file.write(source.read_bytes())
    except OSError as error:
        raise InputError(f"{destination}: {error.strerror}; choose another --out") from None
    return destination


def _read_descriptions(paths: Mapping[str, Path]) -> dict[str, str]:
    """Return the comment on the first line of each TOML file, by name."""
    return {
        name: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for name, path in paths.items()
    }
