import json
import math
import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy.special import expit

from relayloop import bench
from relayloop.bench import InputError


def audit_file(path, **options):
    [totals] = bench.audit([bench.read_transcript(path, **options)]).to_dict("records")
    return totals


def read_rows(*rows):
    Path("case.csv").write_text("\n".join(rows))
    return bench.read_transcript("case.csv", prior=0.3, reliability=0.8)


@pytest.mark.parametrize(
    ("name", "probability", "report_count"),
    [
        ("counts_thou_de.csv", 0.588, 1),
        ("authorcase.csv", 0.682, 3),
        ("01.csv", 0.632, 1),
        ("yn.csv", 0.632, 1),
        ("bool.json", 0.632, 1),
        ("na.csv", 0.632, 2),
        ("dash.csv", 0.632, 2),
        ("pandas_float.csv", 0.632, 3),
        ("right.csv", 0.632, 3),
        ("sur2.json", 0.632, 1),
        ("title2.csv", 0.424, 5),
        ("extra_status.csv", 0.424, 5),
    ],
)
def test_file_gives_the_expected_probability(data, name, probability, report_count):
    totals = audit_file(data / "audit" / name)
    assert expit(totals["exact_log_odds"]) == pytest.approx(probability, abs=5e-4)
    assert totals["reports"] == report_count
    assert totals["possible_copies"] == {}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("parent.csv", "the column 'parent' seems to hold citations"),
        ("cp1252.csv", "0xe9 on line 2.*Windows-1252.*CSV UTF-8"),
        ("u16.txt", "UTF-16.*CSV UTF-8"),
    ],
)
def test_rejected_file_names_the_cause(data, name, message):
    with pytest.raises(InputError, match=message):
        bench.read_transcript(data / "audit" / name)


def test_workbook_gives_the_same_transcript_as_its_csv(data):
    path = data / "audit/news-hearsay.csv"
    pd.read_csv(path).to_excel("case.xlsx", index=False, startrow=2, startcol=1)
    assert bench.read_transcript("case.xlsx").reports == bench.read_transcript(path).reports
    assert audit_file("case.xlsx") == audit_file(path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["id,author,observed,via", "a,Ava,yes,", "b,Ben,yes,A"], "'via' seems to hold"),
        (["id,author,observed,via", "a,Ava,yes,", "b,Ben,yes,Ava"], "'via' seems to hold"),
        (["id,author,observed,via", "1,Ava,yes,0", "2,Ben,yes,1"], "'via' seems to hold"),
        (["id,author,observed,cites,via", "1,Ava,yes,-,", "2,Ben,yes,-,1.0"], "'via' seems"),
        (["id,author,observed,in_reply_to", "a,Ava,yes,z"], "'in_reply_to' seems to hold"),
        (["id,author,observed,status", "a,Ava,yes,no"], "did you mean 'states'"),
        (["id,author,observed,priors", "a,Ava,yes,0.1"], "did you mean 'prior'"),
        (["id,author,observed,cites", "a,Ava,1,", "b,Ben,0,a"], "'b': `observed` is ambiguous"),
        (["id,author,observed,states", "a,Ava,TRUE,no"], "'a': `observed` is ambiguous"),
        (["id;author;observed;cites", "0;A;y;", "1;B;y;", "2;C;;1,0"], "as one id or two"),
        (["id,author,observed"], "no reports"),
        (["id;author;observed", "a;Ava;1,0"], "'1,0' is ambiguous"),
        (["id;author;observed;correct;incorrect", "a;Ava;y;1.000;300"], "'1.000' is ambiguous"),
        (["id;author;observed;correct;incorrect;prior", "a;A;y;1.000;3;0.3"], "is ambiguous"),
        (["id,author,observed,correct,incorrect", "a,Ava,y,100%,0%"], "expected a count"),
        (["id,author,observed,reliability", "a,Ava,y,0.8", "b,AVA,y,0.7"], "was 0.8 before"),
        (["id,author,observed,cites", "ab,A,y,", "AB,B,y,", "c,C,,Ab"], "unknown parent"),
    ],
)
def test_table_that_could_be_misread_is_rejected(rows, message):
    with pytest.raises(InputError, match=message):
        read_rows(*rows)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("status", ["draft", "published"]),
        ("priority", ["1", "5"]),
        ("context", ["radio", "print"]),
        ("likes", ["2", "1"]),
        ("handle", ["ava", "ben"]),
    ],
)
def test_unrelated_column_is_skipped_with_a_warning(name, values):
    with pytest.warns(UserWarning, match=f"{name}' is not used"):
        transcript = read_rows(
            f"id,author,observed,{name}", f"1,Ava,yes,{values[0]}", f"2,Ben,no,{values[1]}"
        )
    assert [report.observed for report in transcript.reports] == [(True,), (False,)]


def test_missing_value_markers_stay_where_they_are_ids_outcomes_or_text():
    transcript = read_rows(
        "text,id,author,cites,observed,outcomes",
        "# Breaking,NA,None,-,none,some/none",
        "null,b,Ben,NA,-,",
        "-,c,Cleo,\"['na', 'B']\",,",
    )
    assert transcript.reports == [
        bench.Report("NA", "None", observed=(False,), text="# Breaking"),
        bench.Report("b", "Ben", cites=("NA",), text="null"),
        bench.Report("c", "Cleo", cites=("NA", "b")),
    ]


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "NA"}])
def test_integer_ids_survive_pandas(data, options):
    text = pd.read_csv(data / "audit/pandas_float.csv").to_csv(**options)
    with pytest.warns(UserWarning, match="'column 1' is not used"):
        transcript = read_rows(text)
    assert [report.cites for report in transcript.reports] == [(), ("1",), ("2",)]


def test_pandas_index_is_not_taken_for_citations():
    table = pd.DataFrame({"id": [1, 2, 3], "author": list("ABC"), "observed": "yes"})
    with pytest.warns(UserWarning, match="'column 1' is not used"):
        assert len(read_rows(table.to_csv()).roots) == 3


def test_declared_outcomes_override_the_synonyms():
    transcript = read_rows("id,author,observed,outcomes", "a,Ava,0;1,0/1")
    assert transcript.reports[0].observed == (True, False)


@pytest.mark.parametrize("source_names", [["Ava"], ["Ava", "ava", "AVA"]])
def test_spellings_of_a_json_source_are_one_source(source_names):
    authors = ["Ava", "ava", "AVA"]
    case = {
        "question": "?",
        "prior": 0.3,
        "sources": {name: {"correct": 3, "incorrect": 1} for name in source_names},
        "reports": [{"id": name, "author": name, "observed": 1} for name in authors],
    }
    Path("case.json").write_text(json.dumps(case))
    totals = audit_file("case.json", reliability=0.99)
    assert expit(totals["exact_log_odds"]) == pytest.approx(15 / 22)


@pytest.mark.parametrize("name", ["filled.csv", "copy.csv"])
def test_copies_are_listed_with_the_probability_without_them(relayloop, data, name):
    output = relayloop("audit", data / "audit" / name).stdout
    assert "The exact probability of YES is 0.965" in output
    assert "look like copies: 2 (R2 of R1, R3 of R1)" in output
    assert "If they are copies, the exact probability is 0.632" in output


def test_probability_without_copies_equals_that_of_the_corrected_file():
    header = "id,author,cites,observed,correct,incorrect,text"
    distinct_rows = [
        "a,Ava,,yes,3,1,Deep cracks in both of the piers.",
        "b,Ben,a,no,5,1,",
        "c,Cleo,,yes,6,1,Unsafe",
        "d,Dara,,yes,6,2,Unsafe",
        "e,Emil,a,yes;yes,7,1,",
    ]
    transcript = read_rows(
        header,
        *distinct_rows,
        "f,Ava,b,yes,,,",
        "g,Ben,,yes,,,RT @ava: deep cracks in both of the piers https://example.org/1",
    )
    corrected = read_rows(header, *distinct_rows, "f,Ava,b,,,,", "g,Ben,a,,,,")
    [totals] = bench.audit([transcript]).to_dict("records")
    assert totals["possible_copies"] == {"f": "b", "g": "a"}
    assert totals["exact_log_odds_without_copies"] == pytest.approx(bench.exact_log_odds(corrected))
    assert list(bench.Account(transcript).reports["possible_copy_of"]) == [""] * 5 + ["b", "a"]


def test_hearsay_is_listed_and_counted_by_the_naive_reader(relayloop, data):
    path = data / "audit/news-hearsay.csv"
    totals = audit_file(path)
    assert expit(totals["exact_log_odds"]) == pytest.approx(0.193, abs=5e-4)
    assert totals["naive_log_odds"] - totals["exact_log_odds"] == pytest.approx(8 * math.log(3))
    output = relayloop("audit", path).stdout
    assert "8 (P2, P3, P4, P5, P6, P7, P8, P9)" in output
    assert "no observation or citation take that reader above the cut-off" in output


def test_out_is_replaced_for_an_edited_file_and_refused_for_another(relayloop, data):
    shutil.copy(data / "audit/sur2.json", "case.json")
    assert relayloop("audit", "case.json", "--out", "out").returncode == 0
    assert "cut tweet \ufffd" in Path("out/prov.json").read_text(encoding="utf-8")

    Path("out/notes.txt").write_text("notes")
    Path("case.json").write_text(Path("case.json").read_text().replace("observed", "states"))
    assert relayloop("audit", "case.json", "--out", "out").returncode == 0
    page = Path("out/report.html").read_bytes()
    assert b"probability of YES is 0.300" in page
    assert not list(Path("out/figures").glob("contributions.*"))
    assert Path("out/notes.txt").read_text() == "notes"

    process = relayloop("audit", data / "audit/right.csv", "--out", "out")
    assert (process.returncode, process.stdout) == (2, "")
    assert "choose another --out" in process.stderr
    assert Path("out/report.html").read_bytes() == page
