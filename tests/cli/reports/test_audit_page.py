import networkx as nx

from relayloop.bench import Account
from relayloop.bench.evidence.records import EvidenceContext, KnownReliability, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.cli.reports import audit_tables, write_audit

ID_PREFIX = "https://example.org/status/"
OBSERVATION_COUNT = 22
REPORT_COUNT = 300
READ_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


def make_transcript(last_author):
    """Return a chain whose first reports also observe, so that its end echoes all of them."""
    context = EvidenceContext("Is it so?", 0.5, sources={"Ava": KnownReliability(0.6)})
    reports = [
        Report(
            f"{ID_PREFIX}{index}",
            "Ava" if index < REPORT_COUNT - 1 else last_author,
            cites=(f"{ID_PREFIX}{index - 1}",) if index else (),
            observed=(True,) if index < OBSERVATION_COUNT else (),
        )
        for index in range(REPORT_COUNT)
    ]
    return Transcript.from_reports(context, reports)


def test_the_page_lists_every_report_with_its_author_full_id_and_origins(
    page, markup_text, monkeypatch
):
    monkeypatch.setattr("relayloop.cli.reports.page._render_figure", lambda *_: ("", 1))  # slow
    transcript = make_transcript(markup_text)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(write_audit(transcript, "out").resolve().as_uri())
    table = page.locator(".records").last
    rows = table.locator("tbody tr").evaluate_all(READ_ROWS)
    table.get_by_text("Next").click()
    rows += table.locator("tbody tr").evaluate_all(READ_ROWS)
    assert [row[1:3] for row in rows] == [
        [report.id, report.author] for report in transcript.reports
    ]
    graph = transcript.graph
    for row in rows[::23]:
        origin_ids = {
            name for name in nx.ancestors(graph, row[1]) if "observed" in graph.nodes[name]
        }
        assert set(row[5].split(", ")) - {""} == origin_ids

    table.get_by_role("searchbox").fill("onerror")
    assert table.locator("tbody tr").evaluate_all(READ_ROWS) == [rows[-1]]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_cut_list_of_origins_states_its_full_length(monkeypatch):
    monkeypatch.setattr(audit_tables, "_MAX_COMPLETE_PAIRS", 0)
    observations, reports = audit_tables.build_audit_tables(Account(make_transcript("Ben")))
    assert observations["Echoed by"][0].endswith(f"({REPORT_COUNT - 1} echoes in all)")
    origins = reports["Echoes the observations of"]
    assert origins[1] == f"{ID_PREFIX}0"
    assert origins.iloc[-1].endswith(f"({OBSERVATION_COUNT} observations in all)")
