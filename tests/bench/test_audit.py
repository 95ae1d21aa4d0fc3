import json
import math
import re
from pathlib import Path
from urllib.parse import quote

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prov.model import ProvDerivation, ProvDocument, ProvEntity

from relayloop import bench
from relayloop.bench import Calibration, EvidenceContext, InputError, KnownReliability, Report
from relayloop.bench.auditing.exports import write_exports

EXAMPLE_CSV = """id,author,cites,observed,relevant,correct,incorrect,reliability,prior,question
R1,Ava,,yes,,8,2,,0.65,Is the valve open?
R2,Cleo,R1,,,,,,,
R3,Scanner,R2,no,,,,0.55,,
R4,Ava,,no,false,,,,,
"""
FORBIDDEN_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
PARENT_SETS = st.sets(st.integers(0, 30), max_size=2)
AUTHORS = st.sampled_from(["A", "B", "Relayer"])


@given(st.lists(st.tuples(PARENT_SETS, st.booleans(), AUTHORS), max_size=30))
def test_echoes_are_descendants_and_contributions_sum_to_the_log_odds(report_specs):
    context = EvidenceContext("?", 0.3, {"A": Calibration(6, 1), "B": KnownReliability(0.4)})
    reports = [
        Report(
            str(index),
            author,
            cites=tuple(str(parent) for parent in parents if parent < index),
            observed=(outcome,) if author in context.sources else (),
            states=outcome,
        )
        for index, (parents, outcome, author) in enumerate(report_specs)
    ]
    transcript = bench.Transcript.from_reports(context, reports)
    account = bench.Account(transcript)
    observations = account.observations
    graph = transcript.graph
    for row in observations.itertuples():
        expected_echoes = sorted(nx.descendants(graph, row.report), key=int)
        assert account.echoes(row.report) == expected_echoes
        assert row.echoes == len(expected_echoes)
        assert row.echoed_by == expected_echoes[:20]
    prior_log_odds = math.log(3 / 7)
    exact_total = prior_log_odds + observations["contribution"].sum()
    hearsay_balance = sum(
        1 if report.states else -1
        for report in reports
        if not any(
            reports[int(node)].observed for node in {report.id, *nx.ancestors(graph, report.id)}
        )
    )
    naive_total = prior_log_odds + observations["naive_contribution"].sum()
    naive_total += hearsay_balance * math.log(3)
    assert exact_total == pytest.approx(bench.exact_log_odds(transcript))
    assert naive_total == pytest.approx(bench.naive_log_odds(transcript))


@pytest.mark.parametrize(
    "csv_text",
    [
        EXAMPLE_CSV,
        "\ufeffMy reports\r\n\r\n" + EXAMPLE_CSV.replace("\n", "\r\n,,,\r\n"),
        EXAMPLE_CSV.replace(",", ";").replace("0.", "0,").replace("false", "FALSE"),
        EXAMPLE_CSV.replace(",", "\t").replace("0.55", "55%").replace("yes", "TRUE"),
        EXAMPLE_CSV.replace("id,author,cites", " ID , Author ,Cites").replace("no,", "No ,"),
    ],
    ids=["plain", "title-and-blank-rows", "semicolons", "tabs", "padding-and-case"],
)
def test_csv_dialects_give_the_same_transcript_as_json(csv_text, example):
    Path("case.CSV").write_text(csv_text, newline="")
    expected = bench.render(bench.parse_transcript(example))
    assert bench.render(bench.read_transcript("case.CSV")) == expected


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("relevant", "relevent", "did you mean 'relevant'"),
        ("false,,,", "false,7,2,", "row 5: `correct` was 8 before"),
        ("R2,Cleo", ",Cleo", "row 3: a report needs an `id`"),
        ("0.55", "", "unknown source 'Scanner'"),
        ("0.55", "55", "reliability: should be less than 1"),
        ("Is the", "Well, is the", "row 2: more cells than columns"),
        ("author", "who", "no header row"),
    ],
)
def test_invalid_csv_is_rejected(original, replacement, message):
    Path("case.csv").write_text(EXAMPLE_CSV.replace(original, replacement))
    with pytest.raises(InputError, match=message):
        bench.read_transcript("case.csv")


def test_audit_reports_when_echoes_cross_the_cutoff(relayloop):
    relay_lines = [f"{index},Ben,,{index - 1}" for index in range(1, 5)]
    Path("echo.csv").write_text("\n".join(["id,author,observed,cites", "0,Ava,yes,", *relay_lines]))
    arguments = ["audit", "echo.csv", "--prior", 0.5, "--reliability", 0.7]
    row = json.loads(relayloop(*arguments, "--json", "--model", "naive").stdout)
    assert row["repetition_crosses"] is True
    assert row["repetition_crosses_for_model"] is True
    assert row["observations"][0]["echoed_by"] == ["1", "2", "3", "4"]
    assert "does not cross the cut-off of 0.99" in relayloop(*arguments, "--cutoff", 0.99).stdout


def test_the_exported_files_equal_the_python_exports(example, tmp_path):
    example["reports"][3]["id"] = 'R "4"/é'
    account = bench.Account(bench.parse_transcript(example))
    write_exports(account, tmp_path)
    assert json.loads(Path("prov.json").read_bytes()) == bench.prov_json(account)
    assert Path("graph.graphml").read_text() == bench.graphml(account)
    assert "R3,Scanner,observation and echo,1,R1," in Path("reports.csv").read_text("utf-8")
    assert "R2; R3" in Path("observations.csv").read_text("utf-8")


def test_crossing_the_cutoff_without_echoes_is_not_repetition():
    # Treated as independent, three observations by one source exceed 0.95.
    context = EvidenceContext("?", 0.5, {"A": Calibration(2, 0)})
    transcript = bench.Transcript.from_reports(context, [Report("R", "A", observed=(True,) * 3)])
    [row] = bench.audit([transcript]).to_dict("records")
    assert row["naive_log_odds"] > math.log(19) > row["exact_log_odds"]
    assert not row["repetition_crosses"]


@given(st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True), st.floats(0, 1))
def test_graphml_holds_the_graph_and_any_text(texts, score):
    def replace_forbidden_characters(value):
        return FORBIDDEN_IN_XML.sub("\ufffd", value) if isinstance(value, str) else value

    first_id, second_id = f"{texts[0]}1", f"{texts[1]}2"
    context = EvidenceContext(texts[2], 0.3, {texts[0]: KnownReliability(0.6)})
    reports = [
        Report(first_id, texts[0], observed=(True, False), text=texts[1]),
        Report(second_id, texts[1], (first_id, first_id), states=False, score=score),
    ]
    transcript = bench.Transcript.from_reports(context, reports)
    graph = nx.parse_graphml(bench.graphml(bench.Account(transcript)))
    expected = transcript.graph
    assert list(graph.edges) == [tuple(map(replace_forbidden_characters, (first_id, second_id)))]
    assert graph.graph["question"] == replace_forbidden_characters(texts[2])
    for node, attributes in expected.nodes(data=True):
        del attributes["depth"]
        for name, value in attributes.items():
            actual = graph.nodes[replace_forbidden_characters(node)][name]
            assert (type(actual), actual) == (type(value), replace_forbidden_characters(value))


@given(st.lists(st.text(min_size=1), min_size=2, max_size=2, unique=True), st.floats(0, 1))
def test_prov_json_holds_any_text(texts, score):
    context = EvidenceContext("Is it so?", 0.5, {texts[0]: KnownReliability(0.6)})
    reports = [
        Report(texts[0], texts[0], observed=(True,), text=texts[1]),
        Report(texts[1], texts[1], (texts[0], texts[0]), score=score),
    ]
    document = bench.prov_json(bench.Account(bench.Transcript.from_reports(context, reports)))
    first_id, second_id = (f"report:{quote(text, safe='')}" for text in texts)
    assert document["entity"][first_id]["field:text"] == texts[1]
    assert document["entity"][second_id] == {
        "prov:label": texts[1],
        "field:author": texts[1],
        "field:relevant": True,
        "field:score": score,
        "field:kind": "echo",
    }
    assert [agent["prov:label"] for agent in document["agent"].values()] == texts
    assert list(document["wasDerivedFrom"].values()) == [
        {"prov:generatedEntity": second_id, "prov:usedEntity": first_id}
    ]


def test_a_transcript_without_reports_exports_an_empty_graph():
    account = bench.Account(bench.Transcript.from_reports(EvidenceContext("Is it so?", 0.5, {})))
    assert len(nx.parse_graphml(bench.graphml(account))) == 0
    assert bench.prov_json(account)["entity"] == {}


def test_networkx_and_prov_parse_the_exported_files(relayloop, example):
    example["reports"][1] |= {"author": "=1+1 <b>&", "text": "a\x01b\nc"}
    example["reports"][3]["id"] = "R 4/é"
    Path("case.json").write_text(json.dumps(example))
    assert relayloop("audit", "case.json", "--out", "out").returncode == 0

    graph = nx.read_graphml("out/graph.graphml")
    assert list(graph.edges) == [("R1", "R2"), ("R2", "R3")]
    assert graph.nodes["R2"]["author"] == "=1+1 <b>&"
    assert list(graph.nodes["R1"]) == ["author", "observed", "relevant", "kind", "contribution"]
    assert graph.nodes["R1"]["contribution"] == pytest.approx(math.log(3))

    document = ProvDocument.deserialize("out/prov.json")
    labels = [str(entity.label) for entity in document.get_records(ProvEntity)]
    assert labels == ["R1", "R2", "R3", "R 4/é"]
    derivations = [
        [name.localpart for name in derivation.args[:2]]
        for derivation in document.get_records(ProvDerivation)
    ]
    assert derivations == [["R2", "R1"], ["R3", "R2"]]

    assert "R2,'=1+1 <b>&,echo,1,R1" in Path("out/reports.csv").read_text()
