"""Convert the adapter cards of earlier releases to the current format."""

import math
from typing import Any

from relayloop.bench.training_ranges import REPEATS_FEATURE, TEXT_FEATURES


def migrate_card(fields: Any) -> Any:
    """Return the `fields` of a card in format 2. Invalid ones are left for validation to reject."""
    match fields:
        case {"ranges": {"numbers": dict(numbers)} as ranges, "config": dict(config)} if (
            fields.get("format", 1) == 1
        ):
            # Format 1 recorded no lengths. Its adapters learned at most a source's second outcome.
            numbers = dict.fromkeys(TEXT_FEATURES, (0, math.inf)) | numbers
            numbers[REPEATS_FEATURE] = (2, 2)
            fields = fields | {"format": 2, "ranges": {**ranges, "numbers": numbers}}
            if narrow := config.get("narrow"):
                fields["limits"] = {
                    "scores_only": True,
                    "needs_exact_weights": True,
                    "layer_count": narrow["frozen_layers"] + narrow["blocks"] + 2,
                }
    return fields
