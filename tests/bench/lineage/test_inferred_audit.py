import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

from relayloop import bench
from relayloop.bench.lineage import audit_posts, read_posts
from relayloop.bench.lineage.uncertainty import draw_samples
from relayloop.common.csv_writer import write_csv

POSTS = """\
id,author,text,question,prior,correct,incorrect,likes
A,@ava,I saw a wide crack in the bridge deck this morning.,Is the bridge cracked?,0.3,8,2,31
B,Ben,Ava says there is a wide crack in the bridge deck.,,,,,4
C,Cleo,We inspected the bridge today and I found no crack.,,,,,
D,@ava,The bridge rail moved when I leaned on it.,,,,,12
E,Emil,Fresh buns for sale.,,,,,
"""
PATH = Path("posts.csv")


def audit_text(text=POSTS, **options):
    PATH.write_text(text)
    return audit_posts(read_posts(PATH), **options)


def edit_and_audit(audit, **edits_by_id):
    table = audit.build_table().set_index("id")
    for report_id, edits in edits_by_id.items():
        table.loc[report_id, list(edits)] = list(edits.values())
    write_csv(table.reset_index(), PATH)
    return audit_posts(read_posts(PATH))


def get_proposal(audit, report_id):
    return next(proposal for proposal in audit.proposals if proposal.id == report_id)


def compute_probability(audit, outcomes):
    """Return the exact probability if each post observed its one of `outcomes`, or nothing."""
    posts = audit.table.posts
    sources = {post.author: bench.KnownReliability(0.75) for post in posts}
    context = replace(audit.table.context, sources=sources | dict(audit.table.context.sources))
    reports = [
        bench.Report(post.id, post.author, observed=(outcome,))
        for post, outcome in zip(posts, outcomes, strict=True)
        if outcome is not None
    ]
    return bench.sigmoid(bench.exact_log_odds(bench.Transcript.from_reports(context, reports)))


def test_the_ranges_hold_90_percent_of_an_enumeration_of_all_lineages():
    audit = audit_text()
    shared_errors, weights = np.polynomial.hermite_e.hermegauss(20)
    rows = []
    for outcomes in itertools.product([True, False, None], repeat=5):
        mass = weights / weights.sum()
        for proposal, outcome in zip(audit.proposals, outcomes, strict=True):
            threshold = ndtri(proposal.kind_probabilities["observation"])
            observed = ndtr((threshold - math.sqrt(0.2) * shared_errors) / math.sqrt(0.8))
            yes = proposal.yes_probability
            mass *= {True: observed * yes, False: observed * (1 - yes), None: 1 - observed}[outcome]
        rows.append((mass.sum(), 5 - outcomes.count(None), compute_probability(audit, outcomes)))
    masses, counts, probabilities = np.array(rows).T
    for key, values in (("distinct_observations", counts), ("probability", probabilities)):
        low, high = audit.totals[f"{key}_low"], audit.totals[f"{key}_high"]
        assert masses[values < low - 1e-9].sum() < 0.06
        assert masses[values <= low + 1e-9].sum() > 0.04
        assert masses[values > high + 1e-9].sum() < 0.06
        assert masses[values >= high - 1e-9].sum() > 0.04


def test_many_slightly_doubtful_echoes_do_not_become_certain_observations():
    echo = replace(audit_text().proposals[1], kind_probabilities={"observation": 0.02})
    reports, sources = [bench.Report("B", "Ben")] * 300, [bench.KnownReliability(0.75)] * 300
    counts = draw_samples(reports, [echo] * 300, sources).observation_counts
    assert counts.mean() == pytest.approx(6, rel=0.1)
    assert np.mean(counts == 0) > 0.1  # independent draws give 0.002


def test_the_link_to_check_has_the_largest_expected_effect():
    audit = audit_text()
    outcomes = [p.stance if p.kind == "observation" else None for p in audit.proposals]
    effects = {}
    for index, proposal in enumerate(audit.proposals):
        with_post, without_post = (
            compute_probability(audit, [*outcomes[:index], outcome, *outcomes[index + 1 :]])
            for outcome in (proposal.stance, None)
        )
        observed = proposal.kind_probabilities["observation"]
        effect = observed * (1 - observed) * abs(with_post - without_post)
        effects[proposal.id] = effect, with_post, without_post
    check = audit.totals["check"]
    assert check["id"] == max(effects, key=effects.get)
    actual = check["probability_if_first_hand"], check["probability_otherwise"]
    assert actual == pytest.approx(effects[check["id"]][1:])


def test_the_written_table_is_an_ordinary_one_that_warns_of_its_proposals():
    audit = audit_text()
    write_csv(audit.build_table().drop(columns="likes"), PATH)
    with pytest.warns(UserWarning, match="5 inferred rows"):
        transcript = bench.read_transcript(PATH)
    assert transcript.reports == audit.transcript.reports
    assert bench.exact_log_odds(transcript) == pytest.approx(audit.totals["inferred_log_odds"])


def test_an_unedited_table_keeps_its_uncertainty_and_its_other_columns():
    audit = audit_text()
    second_audit = edit_and_audit(audit)
    assert second_audit.totals == audit.totals
    pd.testing.assert_frame_equal(second_audit.build_table(), audit.build_table())
    assert list(audit.build_table()["likes"]) == ["31", "4", "", "12", ""]


@pytest.mark.parametrize(
    ("report_id", "edits", "expected"),
    [
        ("B", {"observed": "no"}, ("observation", (), False)),
        ("C", {"cites": "a"}, ("relay", ("A",), False)),
        ("C", {"observed": "yes"}, ("observation", (), True)),
        ("C", {"relevant": "no"}, ("irrelevant", (), False)),
        ("B", {"inferred": ""}, ("relay", ("A",), True)),
    ],
)
def test_a_correction_is_certain_and_survives_later_rounds(report_id, edits, expected):
    audit = edit_and_audit(edit_and_audit(audit_text(), **{report_id: edits}))
    proposal = get_proposal(audit, report_id)
    assert (proposal.kind, proposal.cites, proposal.stance) == expected
    assert proposal.confidence == 1


def test_a_cleared_proposal_is_not_proposed_again():
    audit = audit_text()
    kinds = [proposal.kind for proposal in audit.proposals]
    assert kinds[1:3] + kinds[4:] == ["relay", "observation", "irrelevant"]
    edits = {"B": {"cites": ""}, "C": {"observed": ""}, "E": {"relevant": ""}}
    audit = edit_and_audit(edit_and_audit(audit, **edits))
    assert get_proposal(audit, "B").cites == ()
    assert get_proposal(audit, "C").kind == "relay"
    assert get_proposal(audit, "E").kind != "irrelevant"


def test_a_fully_coded_table_has_its_exact_value_and_no_range(data):
    totals = audit_posts(read_posts(data / "audit/news-coded.csv")).totals
    odds = 0.3 / 0.7 * (0.8 / 0.2) * (0.1 / 0.9) * (0.35 / 0.65) * (0.7 / 0.3)
    for key in ("probability", "probability_low", "probability_high"):
        assert totals[key] == pytest.approx(odds / (1 + odds))
    assert (totals["distinct_observations_low"], totals["distinct_observations_high"]) == (4, 4)
    assert totals["check"] is None


def test_a_given_reliability_is_kept_in_the_table():
    audit = edit_and_audit(audit_text(reliability=0.9))
    assert audit.table.context.sources["Cleo"] == bench.KnownReliability(0.9)


@pytest.mark.parametrize("times", [("10", "9"), ("2025-03-14T09:30Z", "2025-03-14 10:00+02:00")])
def test_time_orders_posts_that_have_no_ids(times):
    text = "I saw a wide crack in the bridge deck."
    audit = audit_text(f"author,text,time\nBen,{text},{times[0]}\nAva,{text},{times[1]}\n")
    assert [(p.id, p.cites) for p in audit.proposals] == [("P2", ()), ("P1", ("P2",))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("author,text,time\nAva,Hello,03/04/2025\n", "row 2: `time`: got '03/04/2025'"),
        ("author,text\nAva,Hello\nBen,\n", "'P2' has no `text`"),
        ("author,body\nAva,Hello\n", "no header row names the columns `author` and `text`"),
        ("author,text,confidence\nAva,Hello,high\n", "writes the column `confidence`"),
        ("id,author,text,cites\nA,Ava,Hello,Z\n", "cites 'Z'"),
        ("id,author,text\nA,Ava,Hello\nA,Ben,Hi\n", "duplicate post id"),
        ('{"reports": []}', "save the posts as CSV"),
    ],
)
def test_an_invalid_table_is_rejected(text, message):
    with pytest.raises(bench.InputError, match=message):
        audit_text(text)
