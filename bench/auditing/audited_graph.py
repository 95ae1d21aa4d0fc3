"""An audited provenance graph by column, and the assembly of text from such columns.

A large graph's exports have a million small elements. Building a Python object for each, as
networkx and `json` need, would take most of the time of its audit.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from relayloop.bench.auditing.accounting import Account
from relayloop.bench.evidence.graph import AttributeColumns, build_attribute_columns
from relayloop.bench.evidence.records import EvidenceContext

_TEXT = pa.large_string()


class AuditedGraph(NamedTuple):
    """The reports and citations of one audit."""

    context: EvidenceContext
    ids: list[str]
    columns: AttributeColumns
    """The reports' fields, with `kind` and any `contribution`. Each has some value."""
    parents: NDArray[np.intp]
    children: NDArray[np.intp]
    """The indices of each distinct pair of a parent and a report that cites it."""

    @classmethod
    def from_account(cls, account: Account) -> "AuditedGraph":
        """Return the graph of the transcript of `account`."""
        reports = account.transcript.reports
        ids = [report.id for report in reports]
        columns = build_attribute_columns(reports)
        if reports:
            columns["kind"] = account.reports["kind"].tolist()
        if contributions := account.observations.groupby("report")["contribution"].sum().to_dict():
            columns["contribution"] = list(map(contributions.get, ids))
        cites = [report.cites for report in reports]
        cited_ids = pa.array(chain.from_iterable(cites), _TEXT)
        parents = pc.index_in(cited_ids, pa.array(ids, _TEXT)).to_numpy().astype(np.intp)
        children = np.repeat(np.arange(len(ids)), list(map(len, cites)))
        distinct = np.sort(np.unique(children * len(ids) + parents, return_index=True)[1])
        return cls(account.transcript.context, ids, columns, parents[distinct], children[distinct])


def format_column(values: list[Any], format_value: Callable[[Any], str]) -> pa.Array:
    """Return `format_value` of each of `values` as text, and null for None."""
    return pa.array([None if value is None else format_value(value) for value in values], _TEXT)


def concatenate_columns(*parts: str | pa.Array) -> pa.Array:
    """Return each row's concatenation of `parts`, which is empty if one of them is null.

    >>> concatenate_columns("<", format_column([1, None], str), ">").to_pylist()
    ['<1>', '']
    """
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*texts).fill_null("")


def join_rows(rows: pa.Array, separator: str = "") -> bytes:
    """Return the text `rows` as UTF-8, with `separator` between them."""
    all_rows = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    return bytes(pc.binary_join(all_rows, pa.scalar(separator, _TEXT))[0].as_buffer())
