"""Tidy tables and the four experiments' layouts."""

import math
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relayloop import sim
from relayloop.common.errors import InputError

HEADER = "person,trial,before,advice,after\n"


def read_text(text, name="judgments.csv"):
    Path(name).write_text(text)
    return sim.read_judgments(name)


def test_rows_of_one_trial_are_one_judgment_in_order_of_trial():
    judgments = read_text(
        "Person;Trial;Before;Advice;After;Speaker;Sources;Truth\n"
        "007;10;0,5;yes;73%;Bo;;no\n"
        "007;9;0,2;0,8;0,2;Al;self + lab;\n"
        "007;9;0,2;no;0,2;Bo;lab;\n"
    )
    first, second = judgments.table.to_dict("records")
    assert (first["person"], second["after"], second["truth"]) == ("007", 0.73, 0)
    score, verdict = first["advice"]
    assert score == ("Al", pytest.approx(math.log(4)), False, ("self", "lab"))
    assert (verdict.is_verdict, verdict.log_odds < 0, verdict.sources) == (True, True, ("lab",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("person,before,after\na,0.1,0.2\n", "the column `advice` is missing"),
        ("x,y\n1,2\n", "the column `person` is missing"),
        (HEADER, "from 1 to 500,000 rows, got 0"),
        (HEADER + "a,1,0.5,0.5,0.5\na,2,60,0.5,0.5\n", "row 3: `before` must be a probability"),
        (HEADER + "a,1,0.5,maybe,0.5\n", "row 2: `advice`: expected a number"),
        (HEADER + ",1,0.5,0.5,0.5\n", "row 2: `person` is empty"),
        (HEADER + "a,1,0.5,0.5,0.5\na,1,0.6,0.5,0.5\n", "row 3: an earlier row has the same"),
    ],
)
def test_an_invalid_table_is_refused_with_its_file_and_row(text, message):
    with pytest.raises(InputError, match=f"judgments.csv: .*{message}"):
        read_text(text)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(3, 12))
def test_folds_partition_the_people_and_balance_the_conditions(seed, count):
    table = pd.DataFrame({"person": range(2 * count), "condition": ["a", "b"] * count})
    judgments = sim.Judgments(table.astype(str), scale=None)
    splits = [judgments.split_people(3, seed, fold) for fold in range(3)]
    assert sorted(name for _, fold in splits for name in fold.people) == sorted(judgments.people)
    for others, fold in splits:
        assert set(others.people) == set(judgments.people) - set(fold.people)
        assert abs((fold.table["condition"] == "a").sum() - count / 3) < 1


def test_the_cards_layout_drops_attention_checks():
    [row] = read_text(
        "participant_id,level_name,game_id,trial_id,human_conf,human_AI_conf,AI_conf,outcome\n"
        "p,level_A,-2,0,80,80,0,Black\n"
        "p,level_A,5,1,31,44,75,Red\n"
    ).table.to_dict("records")
    assert (row["before"], row["after"], row["truth"]) == (0.31, 0.44, 1)
    assert row["advice"] == (("AI", pytest.approx(math.log(3)), False, ("self", "AI")),)


def test_the_consensus_layout_gives_dependent_posts_one_source():
    table = read_text(
        "participant,consensus,side_A,side_B,pre,post\n"
        "1,dependent,con,NA,31,52\n"
        "1,contested,pro,con,31,31\n"
    ).table
    assert [len({post.sources for post in posts}) for posts in table["advice"]] == [1, 4]
    sides = [[post.log_odds > 0 for post in posts] for posts in table["advice"]]
    assert sides == [[False] * 4, [True, True, False, False]]


def test_the_triad_layout_shows_the_previous_trials_judgments():
    answers = {"A": (0, 1, 2), "B": (-1, -2, 3), "C": (0, 1, 3)}
    rows = [
        f"1,BC,0,{seat},1,{trial},{judgment},{seat != 'A' or trial == 3}\n"
        for seat, judgments in answers.items()
        for trial, judgment in enumerate(judgments, start=1)
    ]
    header = "experiment,condition,game,seat,t_fish,trial,judgment,scripted\n"
    second, third = read_text(header + "".join(rows)).table.to_dict("records")
    assert [second["before"], second["after"], third["before"]] == [3 / 6, 4 / 6, 4 / 6]
    assert [item.log_odds for item in second["advice"]] == pytest.approx([-math.log(2), 0])
    assert [item.sources for item in third["advice"]] == [("B",), ("B", "C")]
    assert math.isnan(third["after"])


def test_the_face_files_of_a_directory_have_separate_people_and_no_advice_in_solo_trials():
    text = (
        "subject,meanEvidence,responseSad,responseAISad,changeMind,finalResponseSad\n"
        "1,20,1,1,NaN,1\n1,30,0,1,1,1\n"
    )
    for condition in ("H-AI-H", "H-H-H"):
        Path(f"Exp1-Level3-{condition}.csv").write_text(text)
    Path("Exp1-Level1.csv").write_text("subject,meanEvidence,responseSad\n1,20,1\n")
    judgments = sim.read_judgments(".")
    assert judgments.people == ["H-AI-H 1", "H-H-H 1"]
    assert list(judgments.table["advice"].map(len)) == [0, 1, 0, 1]
    assert list(judgments.table["evidence"] > 0.5) == [True, False, True, False]
