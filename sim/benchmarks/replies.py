"""Convert scores to the rows of a stored table of replies."""

from typing import Any

import pyarrow as pa

from relayloop.bench.scorer import Score, ScoringError

Row = dict[str, Any]

_NULLABLE_TYPES = {"log_odds": pa.float64(), "problem": pa.string()}


def serialize_score(score: Score) -> Row:
    """Return the columns of `score`. Raise `ScoringError` if its error is a server's fault."""
    if score.error and score.error.is_server_fault:  # a stored reply is never requested again
        raise ScoringError(score.error.message)
    if score.error:
        status = "ambiguous" if score.error.is_ambiguous else "invalid"
        return {"log_odds": None, "status": status, "problem": score.error.message}
    return {"log_odds": score.log_odds, "status": score.flag or "valid", "problem": None}


def build_reply_table(rows: list[Row]) -> pa.Table:
    """Return `rows` as a table whose column types do not depend on which values are missing."""
    table = pa.Table.from_pylist(rows)
    types = {field.name: _NULLABLE_TYPES.get(field.name, field.type) for field in table.schema}
    return table.cast(pa.schema(types))
