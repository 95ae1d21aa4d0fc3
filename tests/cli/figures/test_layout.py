import networkx as nx
from hypothesis import given
from hypothesis import strategies as st

from relayloop.bench.evidence.graph import compute_depths
from relayloop.bench.evidence.records import EvidenceContext, KnownReliability, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.cli.figures.layout import MAX_NODES, CitationFault, compute_layout

CONTEXT = EvidenceContext("Is it so?", 0.5, sources={"Ava": KnownReliability(0.8)})


def make_observation(report_id):
    return Report(report_id, "Ava", observed=(True,))


def make_relay(report_id, *parent_ids):
    return Report(report_id, "Ben", cites=parent_ids)


def compute_report_layout(reports):
    return compute_layout(Transcript.from_reports(CONTEXT, reports))


def list_edge_ids(layout):
    return [(edge.parent.report.id, edge.child.report.id) for edge in layout.edges]


def test_columns_are_depths_and_a_chain_stays_on_its_row():
    reports = [
        make_observation("a"),
        make_observation("b"),
        make_relay("b1", "b"),
        make_relay("b2", "b1"),
        make_relay("branch", "b"),
        make_relay("both", "a", "b2"),
    ]
    layout = compute_report_layout(reports)
    columns = {node_id: node.column for node_id, node in layout.nodes.items()}
    rows = {node_id: node.row for node_id, node in layout.nodes.items()}
    assert columns == compute_depths(reports)
    assert rows == {"a": 0, "b": 1, "b1": 1, "b2": 1, "branch": 2, "both": 0}
    citations = [(parent_id, report.id) for report in reports for parent_id in report.cites]
    assert list_edge_ids(layout) == citations


def test_a_large_graph_merges_the_relays_of_the_same_roots():
    chain = [make_relay(f"r{index}", f"r{index - 1}") for index in range(1, 1001)]
    layout = compute_report_layout([make_observation("r0"), *chain])
    assert [node.report_count for node in layout.nodes.values()] == [1, 1000]
    assert list_edge_ids(layout) == [("r0", "r1")]
    assert layout.omitted_count == 0


def test_reports_beyond_the_node_limit_are_counted_and_not_drawn():
    observations = [make_observation(f"r{index}") for index in range(MAX_NODES + 5)]
    layout = compute_report_layout(observations)
    assert (len(layout.nodes), layout.omitted_count) == (MAX_NODES, 5)


def test_an_empty_transcript_has_a_grid_of_one_cell():
    layout = compute_report_layout([])
    assert (layout.nodes, layout.column_count, layout.row_count) == ({}, 1, 1)


@given(st.lists(st.sets(st.integers(0, 99), min_size=1, max_size=2), min_size=5, max_size=25))
def test_the_legend_explains_every_color_and_no_nodes_overlap(parent_draws):
    reports = [make_observation(f"o{index}") for index in range(11)]
    for draws in parent_draws:
        parent_ids = {reports[draw % len(reports)].id for draw in sorted(draws)}
        reports.append(make_relay(f"r{len(reports)}", *sorted(parent_ids)))
    transcript = Transcript.from_reports(CONTEXT, reports)
    graph = transcript.graph
    layout = compute_layout(transcript)
    colors = {entry.report_id or entry.description: entry.color for entry in layout.legend}
    assert len(set(colors.values())) == len(layout.legend)
    for node_id, node in layout.nodes.items():
        origin_ids = {name for name in {node_id, *nx.ancestors(graph, node_id)} if "o" in name}
        expected = {colors.get(name, colors["any of 3 other observations"]) for name in origin_ids}
        assert set(node.colors) == expected
    assert len({(node.column, node.row) for node in layout.nodes.values()}) == len(reports)
    assert all(edge.parent.column < edge.child.column for edge in layout.edges)


def test_a_posed_report_follows_its_true_parent_by_a_hidden_edge():
    transcript = Transcript.from_reports(CONTEXT, [make_observation("a"), make_observation("b")])
    layout = compute_layout(transcript, {"b": CitationFault("posed", ("a",))})
    assert [(node.column, node.fault) for node in layout.nodes.values()] == [
        (0, None),
        (1, "posed"),
    ]
    assert [edge.is_hidden for edge in layout.edges] == [True]


def test_long_ids_are_replaced_by_numbers_and_never_cut():
    layout = compute_report_layout([make_observation(f"status-17000{digit}") for digit in "12"])
    assert [node.label for node in layout.nodes.values()] == ["#1", "#2"]
