"""Edge tables: headers, weights, directions and the agents of their nodes."""

import pandas as pd
import pytest

from relayloop.bench import InputError
from tests.sim.network_builders import add_reverse_edges, read_edges, write_and_read_edges

WEIGHTED = {("a", "b"): 2, ("b", "c"): 1}
UNWEIGHTED = dict.fromkeys(WEIGHTED, 1)


@pytest.mark.parametrize(
    "text",
    [
        "a b 2\nb  c 1\n",
        "\ufeffSource,Target,Weight\r\nA,B,2\r\n\r\nb,c,1\r\n,,\r\n",
        "weight;to;from\n2;b;a\n1;c;b",
        '# a comment\n"a"\t"b"\t2.0\n"b"\t"c"\t1',
        "10 11 1\n9 10 2",
        "2,3.0,1\n1,2.0,2",
        "2.000000e+00 3.000000e+00 1.000000e+00\n1.000000e+00 2.000000e+00 2.000000e+00",
        "v10 v11 1\nv9 v10 2",
        "target_id,source_id,strength,year\nb,a,2,2019\nc,b,1,2020",
        "source,source name,target,target name,weight\n2,Bo,3,Cy,1\n1,Al,2,Bo,2",
        ",u,v,weight\n0,a,b,2\n1,b,c,1",
        "weight,x,y\n2,1,2\n1,2,3",
        "who,whom,weight\nAl,Bo,2\nBo,Cy,1",
        "# target source weight\n2 1 2\n3 2 1",
        "a b {'weight': 2}\nb c {}",
        "a,b,{'weight': np.float64(2.0), 'color': 'red'}\nb,c,{'weight': 1}",
        "a b 2\nb c 1\na b 2\nc c 7",
    ],
)
def test_equivalent_weighted_tables_give_one_graph(text):
    assert write_and_read_edges("net.csv", text) == WEIGHTED


@pytest.mark.parametrize(
    "text",
    [
        "V1,V2\na,b\nb,c",
        "node_2,node_1\n2,1\n3,2",
        "person1,person2\nAl,Bo\nBo,Cy",
        "user1,user2\nuser2,user3",
        "source,target,timestamp,type,weight\na,b,5,reply,\nb,c,9,mention,",
        "# source target time\n1 2 5\n2 3 9",
        "# Directed graph: net.txt\n# FromNodeId\tToNodeId\n0\t1\n1\t2",
        "% asym unweighted\n1 2\n2 3\n1 2",
    ],
)
def test_equivalent_unweighted_tables_give_one_graph(text):
    assert write_and_read_edges("net.txt", text) == UNWEIGHTED


@pytest.mark.parametrize(
    ("text", "weight", "expected"),
    [
        ("source,target,count\na,b,2\nb,c,1", "Count", WEIGHTED),
        ("source,target,count\na,b,2\nb,c,1", True, WEIGHTED),
        ("source,target,weight,count\na,b,5,2\nb,c,5,1", "count", WEIGHTED),
        ("source,target,weight\na,b,-2\nb,c,1", False, UNWEIGHTED),
        ("a b 1289241911\nb c 1289241941\na b 1289243140", False, UNWEIGHTED),
        ("a b 2000\nb c 1", True, {("a", "b"): 2000, ("b", "c"): 1}),
    ],
)
def test_the_weight_key_selects_the_column(text, weight, expected):
    assert write_and_read_edges("net.csv", text, weight=weight) == expected


def test_each_row_of_a_gephi_table_has_its_own_direction():
    text = "Source,Target,Type\na,b,Undirected\nb,c,Directed"
    assert write_and_read_edges("net.csv", text) == UNWEIGHTED | {("b", "a"): 1}
    assert write_and_read_edges("net.csv", text, directed=False) == add_reverse_edges(UNWEIGHTED)
    with pytest.raises(InputError, match="declares undirected edges"):
        write_and_read_edges("net.csv", text, directed=True)


def test_a_snap_comment_declares_undirected_edges():
    text = "# Undirected graph: net.txt\n0\t1\n1\t2\n1\t0"
    assert write_and_read_edges("net.txt", text) == add_reverse_edges(UNWEIGHTED)


def test_a_konect_header_declares_trailing_isolated_nodes():
    assert (
        write_and_read_edges("out.net", "% asym unweighted\n% 2 5 5\n1 2\n2 3", "abcde")
        == UNWEIGHTED
    )


def test_an_edge_between_agents_with_the_names_of_columns_is_not_taken_for_a_header():
    agents = ["source", "listener", "c"]
    text = "source,listener\nlistener,c"
    with pytest.raises(InputError, match="may be a header or an edge"):
        write_and_read_edges("net.csv", text, agents)
    edges = write_and_read_edges("net.csv", f"from_id,to_id\n{text}", agents)
    assert list(edges) == [("source", "listener"), ("listener", "c")]


@pytest.mark.parametrize("has_header", [True, False])
def test_a_workbook_is_read_like_text(has_header):
    frame = pd.DataFrame({"Source": [2, 1], "Target": [3.0, 2.0], "Weight": [1.125, 2]})
    frame.to_excel("net.xlsx", index=False, header=has_header)
    assert read_edges("net.xlsx", "abc") == {("a", "b"): 2, ("b", "c"): 1.125}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nb,d", "unknown agent 'd'"),
        ("x,y\na,b\nb,c", "unknown agent 'x'"),
        ("NaN,2\n2,1", "the node 'NaN' is not a number"),
        ("1,2", "2 nodes.* for 3 agents"),
        ("1,2\n3,4", "4 nodes.* for 3 agents"),
        ("a,b,\nb,c,2", "row 1: the edge has no weight"),
        ("a,b,1\nb,c,high", "row 2: column 3: expected a number"),
        ("a,b,1\nb,c,-1", "row 2: the weight must be at least 0"),
        ("a,b\nc,", "row 2: an edge needs a speaker and a listener"),
        ("a,b,1\nb,c,1\na,b,2", "'a', 'b' has two weights, 1 and 2"),
        ("source,target,count\na,b,2\nb,c,1", "ambiguous whether 'count' is the weight"),
        ("".join(f"a b {step}\n" for step in range(12)), "third column is ambiguous"),
        ("source,target,type\na,b,undirected\nb,c,both", "row 3: `type` must be"),
        ("% bip unweighted\n1 1\n2 3", "bipartite"),
        ("% sym unweighted\n% 1 9999999999 9999999999\n1 2", "the limit is 1,000,000"),
        ("0,2,1\n2,0,1\n1,1,0", "adjacency matrix"),
        ("a\nb", "expected a speaker and a listener"),
        ("source,target", "no edges"),
        ("", "no edges"),
    ],
)
def test_an_invalid_or_ambiguous_table_is_rejected_with_its_cause(text, message):
    with pytest.raises(InputError, match=f"net.csv: .*{message}"):
        write_and_read_edges("net.csv", text)
