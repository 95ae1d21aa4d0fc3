import json
import os
from pathlib import Path

import pytest

OPTIONS = [
    *("--column", "author=short_name", "--column", "stance=attitude"),
    *("--outcomes", "for", "against", "--neutral", "inconclusive"),
    *("--prior", 0.5, "--reliability", 0.6, "--json"),
]


@pytest.fixture
def _tables():
    rows = ["1,Review,inconclusive", "2,Essay,for", "7,X,for", "8,Y,against", "9,Z,Inconclusive"]
    Path("reports.csv").write_text("\n".join(["ID,short_name,attitude", *rows]))
    Path("edges.csv").write_text("cited_ID,citing_ID\n7,1\n9,1\n7.0,2\n")


def count_by_outcome(process):
    """Return, for each outcome, the numbers of observations and of their echoes."""
    assert process.returncode == 0, process.stderr
    counts = {"yes": [0, 0], "no": [0, 0]}
    for row in json.loads(process.stdout)["observations"]:
        counts[row["outcome"]][0] += 1
        counts[row["outcome"]][1] += row["echoes"]
    return counts


@pytest.mark.usefixtures("_tables")
def test_only_reports_that_cite_nothing_and_take_a_side_are_observations(relayloop):
    process = relayloop("audit", "reports.csv", "--citations", "edges.csv", *OPTIONS)
    assert count_by_outcome(process) == {"yes": [1, 2], "no": [1, 0]}


@pytest.mark.usefixtures("_tables")
@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ("citing,cited\n1,70\n", [], "edges.csv: row 2: no report has the id '70'"),
        ("source,target\n1,7\n", [], 'one column with "citing"'),
        ("citing,cited\n1,7\n", ["--column", "text=title"], "unknown column 'title'"),
        ("citing,cited\n1,7\n", ["--column", "autor=ID"], "unknown column 'autor'"),
        ("citing,cited\n1,7\n", ["--column", "text"], "expected NAME=HEADER"),
        ("citing,cited\n1,7\n", ["--column", "cites=attitude"], "already has"),
    ],
)
def test_a_layout_that_does_not_fit_is_rejected(relayloop, edges, options, message):
    Path("edges.csv").write_text(edges)
    process = relayloop("audit", "reports.csv", "--citations", "edges.csv", *OPTIONS, *options)
    assert process.returncode == 2
    assert message in process.stderr


@pytest.mark.filterwarnings("ignore:the column")
def test_the_salt_controversy_has_its_published_counts(relayloop):
    directory = Path(os.environ.get("RELAYLOOP_TEST_DATA", ""), "citations")
    if not directory.exists():
        pytest.skip("RELAYLOOP_TEST_DATA does not hold the salt controversy")
    citations = directory / "inclusion_net_edges.csv"
    process = relayloop("audit", directory / "report_list.csv", "--citations", citations, *OPTIONS)
    assert count_by_outcome(process) == {"yes": [27, 77], "no": [34, 69]}
