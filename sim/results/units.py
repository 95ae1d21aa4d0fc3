"""The independent units of a study, over which intervals are computed."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from relayloop.bench.metrics.bootstrap import IntArray


def compute_unit_ids(runs: Any, unit: str) -> IntArray:
    """Return the id of the unit of each row of the Arrow table `runs`.

    If `unit` is `family`, all replicates of a family are one unit. Otherwise each is its own.
    """
    families = pc.fill_null(runs["family"], "").combine_chunks()
    ids = np.asarray(pc.dictionary_encode(families).indices, dtype=np.int64)
    if unit == "family":
        return ids
    replicates = runs["replicate"].to_numpy()
    return np.asarray(ids * (replicates.max(initial=0) + 1) + replicates, dtype=np.int64)
