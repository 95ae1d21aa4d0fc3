"""Training on a judgments file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from relayloop import sim
from relayloop.bench import InputError, draw_families
from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.common.rng import hash_key
from relayloop.models import load_scorer
from relayloop.train import load_config, train
from relayloop.train.judgment_data import load_judgment_data
from tests.tiny_models import compute_reference_scores


def export_biased_humans(bias, directory):
    scenario = {
        "rounds": 1,
        "world": {"families": "train", "count": 10},
        "cast": {"people": {"kind": "human", "count": 2, "observes": [0], "bias": bias}},
        "relay": {"rule": "fixed", "count": 0},
        "belief": {"own_weight": 1, "discount": 0.5},  # so that a belief holds the whole bias
    }
    return sim.run(scenario, out=directory / "study").export_judgments(directory / "data.jsonl")


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_lines(lines):
    Path("own.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return Path("own.jsonl")


def read_json(path):
    return json.loads(path.read_text())


def compute_cross_entropy(scores, lines):
    probabilities = torch.tensor([line["log_odds"] for line in lines]).sigmoid()
    predictions = torch.tensor(scores).sigmoid()
    terms = probabilities * predictions.log() + (1 - probabilities) * (1 - predictions).log()
    return -terms.mean().item()


@pytest.fixture(scope="module")
def judgments_path(tmp_path_factory):
    return export_biased_humans(2.0, tmp_path_factory.mktemp("positive"))


@pytest.fixture(scope="module")
def overrides(lora_overrides, judgments_path):
    return lora_overrides | {
        "objective": "judgments",
        "data.file": judgments_path,
        "optimiser.updates": 12,
    }


@pytest.fixture(scope="module")
def adapter_directory(overrides, tmp_path_factory):
    return train("cpu", overrides, out=tmp_path_factory.mktemp("trained"))


def test_losses_equal_plain_torch_on_the_same_prompts(overrides, judgments_path, tiny):
    one_epoch = {"optimiser.updates": 1, "optimiser.families_per_update": 16}
    directory = train("cpu", overrides | one_epoch)
    held_out_units = read_json(directory / "manifest.json")["judgments"]["validation_units"]
    lines = read_lines(judgments_path)
    training = [line for line in lines if line["unit"] not in held_out_units]
    validation = [line for line in lines if line["unit"] in held_out_units]
    assert (len(training), len(validation)) == (16, 4)
    # A new adapter changes no score, so the first update's loss is the base model's.
    initial_scores = compute_reference_scores(tiny(), [line["prompt"] for line in training])
    final_scores = compute_reference_scores(
        tiny(), [line["prompt"] for line in validation], adapter=directory
    )
    expected = [
        compute_cross_entropy(initial_scores, training),
        compute_cross_entropy(final_scores, validation),
    ]
    assert list(pd.read_csv(directory / "history.csv")["task"]) == pytest.approx(expected, abs=2e-3)


def test_a_planted_bias_transfers_to_new_questions(overrides, adapter_directory, tmp_path):
    negative_path = export_biased_humans(-2.0, tmp_path)
    negative_directory = train("cpu", overrides | {"data.file": negative_path})
    transcripts = [family.build_base_view() for family in draw_families("iid", 8)]
    positive_scores = load_scorer(adapter=adapter_directory).score(transcripts)
    negative_scores = load_scorer(adapter=negative_directory).score(transcripts)
    assert np.mean(positive_scores) > 1
    assert np.mean(negative_scores) < -1


def test_a_run_resumes_to_identical_weights_after_its_file_moves(
    overrides, judgments_path, adapter_directory
):
    completed_counts = []

    def interrupt_at_update_5(stage, completed, total):
        completed_counts.append(completed)
        if len(completed_counts) == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("cpu", overrides, out="out", progress=interrupt_at_update_5)
    moved = {"data.file": shutil.copy(judgments_path, "moved.jsonl")}
    train("cpu", overrides | moved, out="out", progress=interrupt_at_update_5)
    assert completed_counts[5:7] == [5, 4]
    for name in ("adapter_model.safetensors", "history.csv"):
        assert Path("out", name).read_bytes() == (adapter_directory / name).read_bytes()


def test_a_changed_file_is_another_run(overrides, judgments_path, adapter_directory):
    lines = read_lines(judgments_path)
    lines[-1]["log_odds"] += 1
    with pytest.raises(InputError, match="holds another study"):
        train("cpu", overrides | {"data.file": write_lines(lines)}, out=adapter_directory)


def test_other_objectives_keep_their_identity(lora_overrides):
    overrides = lora_overrides | {"optimiser.updates": 1, "data.validation": 1}
    directory = train("cpu", overrides)
    manifest, card = read_json(directory / "manifest.json"), read_json(directory / "card.json")
    config = card["config"]
    assert list(config["data"]) == ["seed", "families", "validation", "max_length"]
    del config["checkpoint_every"], config["model"]["device"]
    identity = [config, card["base_fingerprint"], PROMPT_FORMAT]
    assert manifest["study"] == f"{hash_key('training run', identity):064x}"[:16]
    assert "judgments" not in manifest


def test_training_ranges_come_from_the_training_transcripts(overrides, example):
    priors = [0.11, 0.92]
    lines = [{"transcript": example | {"prior": prior}, "log_odds": 0} for prior in priors]
    directory = train("cpu", overrides | {"data.file": write_lines(lines), "optimiser.updates": 1})
    [held_out_unit] = read_json(directory / "manifest.json")["judgments"]["validation_units"]
    expected_prior = {"line 1": 0.92, "line 2": 0.11}[held_out_unit]
    ranges = read_json(directory / "card.json")["ranges"]
    assert ranges["numbers"]["prior"] == [expected_prior, expected_prior]
    assert ranges["words"]["question"] == [example["question"]]


@pytest.mark.parametrize(
    ("unit_count", "max_count", "expected_count"), [(2, 32, 1), (20, 32, 4), (20, 3, 3)]
)
def test_validation_holds_out_whole_units(example, unit_count, max_count, expected_count):
    lines = [{"transcript": example, "log_odds": 0, "unit": unit} for unit in range(unit_count)]
    data = load_judgment_data(write_lines(lines * 3), max_count, seed=17)
    training_units = {sample.judgment.unit for sample in data.training}
    validation_units = {sample.judgment.unit for sample in data.validation}
    assert training_units.isdisjoint(validation_units)
    assert len(data.validation) == 3 * expected_count
    assert len(data.training) == 3 * (unit_count - expected_count)


def test_equal_prompts_without_a_unit_are_on_one_side(example):
    lines = [{"transcript": example | {"prior": n / 11}, "log_odds": 0} for n in range(1, 11)]
    data = load_judgment_data(write_lines(lines * 3), 32, seed=17)
    training_prompts = {sample.judgment.prompt for sample in data.training}
    assert training_prompts.isdisjoint(sample.judgment.prompt for sample in data.validation)
    assert len(data.validation) == 6


def test_a_file_with_one_unit_is_rejected(overrides, judgments_path):
    path = write_lines(read_lines(judgments_path)[:2])
    with pytest.raises(InputError, match="needs at least 2"):
        train("cpu", overrides | {"data.file": path})


def test_a_long_prompt_is_rejected_before_the_first_update(overrides, judgments_path, example):
    long_line = {"transcript": example | {"question": "Is it so? " * 200}, "log_odds": 0}
    path = write_lines([*read_lines(judgments_path), long_line])
    stages = []
    with pytest.raises(InputError, match=r"line 21 has a prompt of \d+ tokens.*max_length is 768"):
        train("cpu", overrides | {"data.file": path}, progress=lambda *args: stages.append(args))
    assert stages == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"objective": "judgments"}, "requires data.file"),
        ({"data.file": "data.jsonl"}, "requires the `judgments` objective, got `lqet`"),
    ],
)
def test_the_objective_and_the_file_require_each_other(values, message):
    with pytest.raises(InputError, match=message):
        load_config("cpu", values)


def test_the_train_command_draws_the_losses(judgments_path, tiny, relayloop):
    shutil.copy(judgments_path, "judgments.jsonl")
    assignments = [
        "objective=judgments",
        "data.file=judgments.jsonl",
        f"model.name={tiny()}",
        "optimiser.updates=2",
    ]
    process = relayloop("train", "cpu", *(f"--set={assignment}" for assignment in assignments))
    assert process.returncode == 0, process.stderr
    assert Path("adapters/cpu-judgments-0/losses.png").exists()
