"""Select the reader of a network file."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from relayloop.common.errors import InputError
from relayloop.common.garbage_collection import pause_garbage_collection
from relayloop.common.input_files import read_text
from relayloop.common.table_reader import UNSUPPORTED_WORKBOOK_SUFFIXES, WORKBOOK_SUFFIXES
from relayloop.sim.network_files import graph_formats
from relayloop.sim.network_files.edge_list import EdgeList, WeightSelector
from relayloop.sim.network_files.edge_table import read_edge_table
from relayloop.sim.network_files.pajek import parse_pajek
from relayloop.sim.network_files.xml_formats import parse_xml_graph

_SIGNATURE_LENGTH = 2**16
_ARCHIVE_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".tar")
# Each format's suffixes, and a pattern that identifies its text under any other suffix.
_FORMATS = (
    (parse_xml_graph, (".graphml", ".gexf", ".xml"), r"\A\s*<(\?xml|graphml|gexf)"),
    (graph_formats.parse_matrix_market, (".mtx",), r"\A%+MatrixMarket"),
    (graph_formats.parse_gml, (".gml",), r"^graph\s*\["),
    (parse_pajek, (), r"^[ \t]*\*vertices\s"),
    (graph_formats.parse_networkx_edge_list, (), r"\A(#.*\n)*[^#\n]+[ \t,]\{(\}|'.*\})[ \t]*$"),
)


@pause_garbage_collection()
def read_network_file(path: Path, agents: Sequence[str], weight: WeightSelector) -> EdgeList:
    """Read an edge table, or a GraphML, GEXF, GML, Pajek or Matrix Market file.

    Parameters
    ----------
    path
        The file. Its suffix or its content identifies the format.
    agents
        The agents' names, which tell an edge from a header.
    weight
        The value of `network.weight`.

    Returns
    -------
    EdgeList
        Its edges and nodes.

    Raises
    ------
    InputError
        If the file is invalid, ambiguous or too large. The message does not include `path`.
    """
    suffix = path.suffix.lower()
    if suffix in _ARCHIVE_SUFFIXES:
        raise InputError(f"a {suffix} archive cannot be read; extract it first")
    if suffix not in (*WORKBOOK_SUFFIXES, *UNSUPPORTED_WORKBOOK_SUFFIXES):
        text = read_text(path)
        for parse_text, suffixes, signature in _FORMATS:
            flags = re.IGNORECASE | re.MULTILINE
            if suffix in suffixes or re.search(signature, text[:_SIGNATURE_LENGTH], flags):
                return parse_text(text, weight)
    return read_edge_table(path, agents, weight)


def read_network_identity(path: Path) -> str:
    """Return what identifies the file in a study: its text, or the SHA-256 of a workbook."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return read_text(path)
