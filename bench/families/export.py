"""Export families as JSON Lines."""

import json
from collections.abc import Iterable, Iterator

from relayloop.bench.evidence.files import serialize_transcript
from relayloop.bench.evidence.records import OUTCOME_NAMES
from relayloop.bench.families.family import Family
from relayloop.bench.prompts.render import render
from relayloop.bench.targets import exact_log_odds


def json_lines(families: Iterable[Family]) -> Iterator[str]:
    """Serialize each view of each family as a line that `relayloop score` accepts.

    Parameters
    ----------
    families
        The families to export.

    Yields
    ------
    str
        A line of ASCII JSON with its newline. It has the keys `format`, `split`, `family`, `view`,
        `truth`, `exact_log_odds`, `prompt` and `transcript`.
    """
    for family in families:
        for view_name, transcript in family.views().items():
            record = {
                "format": 1,
                "split": family.split,
                "family": family.id,
                "view": view_name,
                "truth": OUTCOME_NAMES[family.truth],
                "exact_log_odds": exact_log_odds(transcript),
                "prompt": render(transcript),
                "transcript": serialize_transcript(transcript),
            }
            yield json.dumps(record) + "\n"
