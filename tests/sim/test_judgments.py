"""The judgments file, and its export from a study."""

import json
import math
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from relayloop import bench, sim
from relayloop.bench import InputError
from relayloop.bench.judgments import encode_judgment, read_judgments
from relayloop.sim.results import judgments as export_module
from tests.earlier_releases import remove_file_records

SCENARIO = {
    "rounds": 2,
    "replicates": 2,
    "model": "naive",
    "world": {"prior": 0.4},
    "cast": {
        "sensors": {"kind": "source"},
        "people": {"kind": "human", "count": 2, "observes": [0], "speaks": "belief", "bias": 0.3},
        "relayers": {"kind": "human", "memory": 3},
        "assistant": {"kind": "model", "audience": "private", "hub": "both"},
    },
    "lineage": {"drop": 0.2, "pose": 0.2},
}
EPISODES_AND_CONDITIONS = {
    "episodes": 2,
    "conditions": [{"rounds": 1}, {"world.probe": False}],
}
BELIEF_COLUMNS = ["run", "episode", "round", "agent", "log_odds", "exact_log_odds"]


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_lines(*lines):
    Path("own.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return "own.jsonl"


def select_human_beliefs(results):
    beliefs = results.beliefs
    return beliefs[beliefs["agent"] != "assistant"][BELIEF_COLUMNS].to_dict("records")


def select_belief_columns(lines):
    return [{key: line[key] for key in BELIEF_COLUMNS} for line in lines]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return sim.run(SCENARIO | EPISODES_AND_CONDITIONS, out=tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def complete_export(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "new" / "all.jsonl"
    return results.export_judgments(path, all_rounds=True)


def test_all_rounds_equal_the_humans_rows_of_the_beliefs_table(results, complete_export):
    lines = read_lines(complete_export)
    assert select_belief_columns(lines) == select_human_beliefs(results)
    for line in lines:
        assert line["format"] == 1
        assert line["group"] == line["agent"].split("-")[0]
        assert line["unit"] == str(line["run"] % 2)


def test_default_export_has_each_conditions_last_belief_before_the_probe(results):
    last_round_by_run = [1, 1, 2, 2]
    beliefs = select_human_beliefs(results)
    expected = [row for row in beliefs if row["round"] == last_round_by_run[row["run"]]]
    assert len(expected) == 4 * 2 * 3
    assert select_belief_columns(read_lines(results.export_judgments("out.jsonl"))) == expected


def test_an_initial_transcript_is_not_taken_for_the_probe(example):
    Path("initial.json").write_text(json.dumps(example))
    keys = {"replicates": 1, "world": {"transcript": "initial.json"}, "sweep": {"Rounds": [0, 1]}}
    lines = read_lines(sim.run(SCENARIO | keys).export_judgments("out.jsonl"))
    assert [line["round"] for line in lines] == [0, 0, 0, 1, 1, 1]


def test_the_calculator_derives_the_exact_log_odds_from_each_prompt(complete_export):
    for line in read_lines(complete_export):
        assert bench.calculate(line["prompt"]) == pytest.approx(line["exact_log_odds"])


def test_prompts_equal_what_the_live_agents_remember():
    scenario = SCENARIO | {"replicates": 1, "world": {"prior": 0.4, "probe": False}}
    model = sim.FeedbackModel(scenario)
    model.run_model()
    lines = read_lines(sim.run(scenario).export_judgments("out.jsonl"))
    assert len(lines) == 3
    for line in lines:
        mind = model.members[line["agent"]].mind
        assert (line["prompt"], line["log_odds"]) == (bench.render(mind.transcript), mind.belief)


def test_the_unit_of_a_family_world_is_its_family():
    results = sim.run(SCENARIO | {"world": {"count": 2}, "rounds": 1})
    units = [line["unit"] for line in read_lines(results.export_judgments("out.jsonl"))]
    first, second = (family.id for family in bench.draw_families("recursive", 2))
    assert units == [first] * 6 + [second] * 6


def test_failed_runs_are_omitted():
    with pytest.warns(UserWarning, match="max_reports"), pytest.raises(sim.RunsFailed):
        sim.run(SCENARIO | {"sweep": {"max_reports": [12, 1000]}}, out="study")
    results = sim.read_results("study")
    assert list(results.failures["run"]) == [0, 1]
    assert {line["run"] for line in read_lines(results.export_judgments("out.jsonl"))} == {2, 3}


def test_reading_one_run_at_a_time_gives_the_same_file(results, complete_export, monkeypatch):
    read_table = sim.Results.read_table
    range_lengths = set()

    def record_range_length(self, name, runs):
        range_lengths.add(len(runs))
        return read_table(self, name, runs)

    monkeypatch.setattr(export_module, "_MAX_ROWS_PER_READ", 1)
    monkeypatch.setattr(sim.Results, "read_table", record_range_length)
    path = results.export_judgments("out.jsonl", all_rounds=True)
    assert path.read_bytes() == complete_export.read_bytes()
    assert range_lengths == {1}


def test_format_1_results_give_the_same_file():
    cast = SCENARIO["cast"] | {"assistant": {"kind": "model"}}
    results = sim.run(SCENARIO | {"cast": cast, "activation": "sequential"})
    directory = Path(shutil.copytree(results.directory, "old"))
    remove_file_records(directory, format=1)
    shutil.rmtree(directory / "transcripts.parquet")
    for path in directory.glob("*.parquet/*.parquet"):
        table = pq.read_table(path)
        new_columns = {"episode", "listener", "bias", "slope"} & set(table.column_names)
        pq.write_table(table.drop_columns(list(new_columns)), path)
    expected = results.export_judgments("new.jsonl").read_bytes()
    assert sim.read_results(directory).export_judgments("old.jsonl").read_bytes() == expected


def test_a_study_without_human_beliefs_is_rejected_and_leaves_no_file(data):
    with pytest.raises(InputError, match=r"no finished run has a human's belief.*\[belief\]"):
        sim.read_results(data / "format-1").export_judgments("out.jsonl")
    assert list(Path().iterdir()) == []


def test_an_existing_file_is_preserved(results):
    Path("out.jsonl").write_text("content")
    with pytest.raises(InputError, match=r"out\.jsonl: already exists"):
        results.export_judgments("out.jsonl")
    with pytest.raises(InputError, match="the export failed"):
        results.export_judgments("out.jsonl/nested.jsonl")
    assert Path("out.jsonl").read_text() == "content"


def test_the_size_limit_is_exact(results, complete_export, monkeypatch):
    size = complete_export.stat().st_size
    monkeypatch.setattr(export_module, "_ESTIMATE_AFTER_BYTES", 1)
    monkeypatch.setattr(export_module, "MAX_FILE_BYTES", size - 1)
    with pytest.raises(InputError, match="export without all_rounds"):
        results.export_judgments("out.jsonl", all_rounds=True)
    assert list(Path().iterdir()) == []
    monkeypatch.setattr(export_module, "MAX_FILE_BYTES", size)
    assert results.export_judgments("out.jsonl", all_rounds=True).stat().st_size == size


def test_an_export_far_over_the_limit_is_rejected_from_a_sample(
    results, complete_export, monkeypatch
):
    encoded_judgments = []

    def record_judgment(judgment):
        encoded_judgments.append(judgment)
        return encode_judgment(judgment)

    monkeypatch.setattr(export_module, "encode_judgment", record_judgment)
    monkeypatch.setattr(export_module, "_ESTIMATE_SAMPLE_SIZE", 24)
    monkeypatch.setattr(export_module, "_ESTIMATE_AFTER_BYTES", 1)
    monkeypatch.setattr(export_module, "MAX_FILE_BYTES", complete_export.stat().st_size // 2)
    with pytest.raises(InputError, match="a judgments file is limited to"):
        results.export_judgments("out.jsonl", all_rounds=True)
    assert len(encoded_judgments) == 1 + 24


def test_the_score_command_accepts_the_export(complete_export, relayloop):
    process = relayloop("score", complete_export, "--model", "exact")
    assert process.returncode == 0, process.stderr
    scored = pd.DataFrame(map(json.loads, process.stdout.splitlines()))
    expected = [line["exact_log_odds"] for line in read_lines(complete_export)]
    assert list(scored["log_odds"]) == pytest.approx(expected)


def test_reading_and_encoding_reproduces_the_export(complete_export):
    encoded_lines = map(encode_judgment, read_judgments(complete_export).values())
    assert b"".join(encoded_lines) == complete_export.read_bytes()


def test_a_minimal_file_may_have_a_bom_crlf_and_blank_lines(example):
    line = json.dumps({"transcript": example, "log_odds": -1})
    Path("own.jsonl").write_bytes(f"\ufeff{line}\r\n\r\n  \r\n{line}".encode())
    judgments = read_judgments("own.jsonl")
    assert list(judgments) == [1, 4]
    assert (judgments[4].log_odds, judgments[4].unit) == (-1.0, None)
    assert judgments[4].prompt == bench.render(bench.parse_transcript(example))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log_odds": "high"}, "log_odds: should be a valid number.*'high'"),
        ({"log_odds": math.inf}, "log_odds: should be a finite number, not inf"),
        ({"log_odds": True}, "log_odds: must be a number, got true"),
        ({"units": 3}, "unknown key 'units'; did you mean 'unit'"),
        ({"format": 2, "weight": 1}, "format: must be 1, got 2; upgrade relayloop"),
        ({"transcript": {"question": "Is it?"}}, "transcript: prior: this key is required"),
        ({"prompt": "Question: Why?"}, r"prompt: has 'Why\?' at character 11.*remove `prompt`"),
    ],
)
def test_an_invalid_line_is_reported_with_its_number_and_key(example, changes, message):
    line = {"transcript": example, "log_odds": 0.5}
    with pytest.raises(InputError, match=rf"own\.jsonl: line 2: {message}"):
        read_judgments(write_lines(line, line | changes))


def test_an_empty_file_is_rejected():
    with pytest.raises(InputError, match="has no judgments"):
        read_judgments(write_lines())
