import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from safetensors.torch import load_file

from relayloop import sim
from relayloop.bench import InputError
from relayloop.models import load_scorer, score_prompts
from relayloop.train import train
from tests.tiny_models import compute_reference_scores, render_prompts


@pytest.fixture(scope="module")
def adapter_directory(lora_overrides, tmp_path_factory):
    return train("cpu", lora_overrides, out=tmp_path_factory.mktemp("trained") / "adapter")


def test_training_lowers_the_loss_and_validates_periodically(adapter_directory):
    history = pd.read_csv(adapter_directory / "history.csv")
    training_losses = history[history["split"] == "train"]["loss"]
    assert training_losses[-10:].mean() < 0.8 * training_losses[:5].mean()
    assert list(history[history["split"] == "validation"]["step"]) == [10, 20, 30]


def test_finished_run_deletes_its_checkpoint(adapter_directory):
    assert not (adapter_directory / "checkpoint.safetensors").exists()


def test_exported_adapter_gives_the_same_scores_in_plain_peft(adapter_directory, tiny):
    expected = compute_reference_scores(tiny(), render_prompts(), adapter=adapter_directory)
    actual = score_prompts(load_scorer(adapter=adapter_directory), render_prompts())
    assert actual == pytest.approx(expected, abs=1e-4)


def test_nf4_adapter_is_scored_on_nf4_weights_by_default(lora_overrides):
    directory = train("cpu", lora_overrides | {"model.dtype": "nf4", "optimiser.updates": 2})
    assert load_scorer(adapter=directory).describe()["precision"] == "nf4"
    assert set(pd.read_csv(directory / "history.csv")["precision"]) == {"nf4"}


def test_history_records_the_actual_precision_of_each_update(lora_overrides, monkeypatch):
    def interrupt_after_first_update(stage, completed, total):
        if (stage, completed) == ("Training", 1):
            raise KeyboardInterrupt

    overrides = lora_overrides | {
        "model.dtype": "bfloat16",
        "optimiser.updates": 2,
        "checkpoint_every": 1,
    }
    monkeypatch.setattr("relayloop.train.lora_model.has_bfloat16", lambda: True)
    with pytest.raises(KeyboardInterrupt):
        train("cpu", overrides, progress=interrupt_after_first_update)
    monkeypatch.setattr("relayloop.train.lora_model.has_bfloat16", lambda: False)
    history = pd.read_csv(train("cpu", overrides) / "history.csv")
    assert list(history["precision"]) == ["bfloat16", "float32", "float32"]
    assert set(history["device"]) == {"cpu"}


def test_killed_run_resumes_to_identical_weights(lora_overrides, adapter_directory):
    program = f"from relayloop.train import train; train('cpu', {lora_overrides!r}, out='killed')"
    program = f"import gc; gc.disable(); {program}"  # collections slow the imports
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        while process.poll() is None and not Path("killed/checkpoint.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    completed_counts = []

    def record_progress(stage, completed, total):
        completed_counts.append(completed)

    train("cpu", lora_overrides, out="killed", progress=record_progress)
    assert 0 < completed_counts[0] < 30
    for name in ("adapter_model.safetensors", "history.csv"):
        assert Path("killed", name).read_bytes() == (adapter_directory / name).read_bytes()


def test_non_finite_loss_stops_training_and_preserves_the_checkpoint(lora_overrides, monkeypatch):
    checkpoint_path = Path("out/checkpoint.safetensors")
    checkpoint_snapshots = []

    def inject_nan_after_update_7(stage, completed, total):
        if (stage, completed) == ("Training", 7):
            checkpoint_snapshots.append(checkpoint_path.read_bytes())
            monkeypatch.setattr(
                "relayloop.train.objectives.exact_log_odds", lambda view: float("nan")
            )

    with pytest.raises(InputError, match="not finite at update 8"):
        train("cpu", lora_overrides, out="out", progress=inject_nan_after_update_7)
    assert checkpoint_path.read_bytes() == checkpoint_snapshots[0]
    assert all(tensor.isfinite().all() for tensor in load_file(checkpoint_path).values())


def test_output_directory_of_another_config_is_rejected(lora_overrides, adapter_directory):
    with pytest.raises(InputError, match="holds another study"):
        train("cpu", lora_overrides | {"seed": 1}, out=adapter_directory)


def test_prompt_over_max_length_is_rejected(lora_overrides):
    with pytest.raises(InputError, match="never truncated"):
        train("cpu", lora_overrides | {"data.max_length": 100})


def test_adapter_rejects_another_base_model_labels_or_prompt_format(adapter_directory, tiny):
    with pytest.raises(InputError, match="trained on the base model"):
        load_scorer(tiny("other-llama"), adapter=adapter_directory)
    with pytest.raises(InputError, match="trained with the labels"):
        load_scorer(adapter=adapter_directory, labels=("Yes", "No"))
    shutil.copytree(adapter_directory, "old")
    card_path = Path("old/card.json")
    card_path.write_text(json.dumps(json.loads(card_path.read_text()) | {"prompt_format": 0}))
    with pytest.raises(InputError, match="prompt format 0"):
        load_scorer(tiny(), adapter="old")


def test_the_ranges_of_an_inaccurate_adapter_exclude_even_its_training_data(adapter_directory):
    scenario = {
        "world": {"families": "train", "count": 2},
        "models": {"trained": {"adapter": str(adapter_directory)}},
    }
    summary = sim.run(scenario).summary
    assert summary["relay_free_error"][0] > 0.4
    assert summary["outside_training"][0] == 1


def test_reading_adapter_trains_and_loads_with_the_read_readout(lora_overrides):
    directory = train("reader", lora_overrides | {"validate_every": 30})
    training_losses = pd.read_csv(directory / "history.csv").query("split == 'train'")["loss"]
    assert training_losses[-5:].mean() < training_losses[:5].mean()
    assert load_scorer(adapter=directory).describe()["readout"] == "read"
