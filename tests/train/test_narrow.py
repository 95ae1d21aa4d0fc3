import shutil
from pathlib import Path
from statistics import stdev

import pandas as pd
import pytest
import torch

from relayloop.bench import InputError, draw_families, render
from relayloop.models import load_scorer
from relayloop.models.loading import load_scorers
from relayloop.models.resolution import create_model_spec
from relayloop.train import load_config, train
from relayloop.train.export import export_adapter
from relayloop.train.narrow.arithmetic_recipe import ArithmeticRecipe
from relayloop.train.narrow.batches import BatchBuilder
from relayloop.train.narrow.gate import TokenGate
from relayloop.train.narrow.replay import ReplayBuffer
from relayloop.train.wide.worlds import Example
from tests.tiny_models import compute_reference_scores

VIEWS = list(draw_families("validation", 1)[0].views().values())


@pytest.fixture(scope="module")
def overrides(tiny):
    """Overrides that make the narrow presets train on a tiny model in a few seconds."""
    return {
        "model.name": str(tiny("deep-llama")),
        "model.device": "cpu",
        "data.families": 8,
        "data.validation": 1,
        "narrow.frozen_layers": 1,
        "narrow.blocks": 4,
        "narrow.width": 24,
        "narrow.measurements": 3,
        "optimiser.updates": 40,
        "optimiser.families_per_update": 2,
        "optimiser.warmup": 2,
        "validate_every": 20,
        "checkpoint_every": 7,
    }


@pytest.fixture(scope="module")
def adapter_directory(overrides, tmp_path_factory):
    return train("arithmetic", overrides, out=tmp_path_factory.mktemp("trained") / "adapter")


@pytest.fixture(scope="module")
def wide_overrides(overrides, adapter_directory):
    return overrides | {
        "narrow.start": str(adapter_directory),
        "data.families": 1,
        "optimiser.updates": 40,
        "optimiser.families_per_update": 1,
    }


@pytest.fixture(scope="module")
def random_recipe(overrides):
    recipe = ArithmeticRecipe(load_config("arithmetic", overrides | {"lora.save_as": "float32"}))
    with torch.no_grad():
        for weight in recipe.weights.values():  # so that every weight affects the scores
            weight.copy_(torch.randn_like(weight) / weight.shape[-1] ** 0.5)
        recipe.network.code_reader.normal_(std=0.1)
        for name in ("code_reader", "input_down", "out", "down"):  # to a trained network's scale
            getattr(recipe.network, name).mul_(30)
        builder = recipe._batch_builder
        sample = builder.build_padded_input(builder.encode_examples([Example(VIEWS[0])]))
        recipe.gate = TokenGate(recipe.network, sample)
        recipe.gate.weight.normal_(std=1)
    return recipe


def test_replay_builds_each_batch_once_and_uses_all():
    config = load_config("arithmetic")
    built_indices = []

    def build_batch(index):
        built_indices.append(index)
        return index

    replay_buffer = ReplayBuffer(config, build_batch)
    used_indices = set(map(replay_buffer.get_batch, range(config.optimiser.updates)))
    assert built_indices == sorted(used_indices) == list(range(config.data.families // 8))


def test_exported_adapter_reproduces_the_narrow_network_in_plain_peft(
    random_recipe, overrides, tmp_path
):
    network_scores = random_recipe.compute_scores(VIEWS)
    export_adapter(random_recipe, tmp_path)
    prompts = list(map(render, VIEWS))
    peft_scores = compute_reference_scores(overrides["model.name"], prompts, adapter=tmp_path)
    # Random weights amplify rounding errors.
    assert peft_scores == pytest.approx(network_scores, abs=0.25 * stdev(network_scores))
    assert load_scorer(adapter=tmp_path).score(VIEWS) == pytest.approx(peft_scores, abs=1e-3)


def test_a_prefix_tree_has_the_scores_of_separate_prompts(random_recipe):
    recipe = random_recipe
    builder = BatchBuilder(recipe.chat_tokenizer, recipe._encoder, recipe.config.data)
    prompts = builder.encode_examples(list(map(Example, VIEWS)))
    tree_input = builder.build_tree_input(prompts)
    assert len(tree_input.positions) < sum(map(len, prompts)) / 2
    tree_scores = (
        recipe.network.compute_terms(recipe._compute_output_head(tree_input)).sum(1).tolist()
    )
    assert tree_scores == pytest.approx(recipe.compute_scores(VIEWS), abs=0.1 * stdev(tree_scores))


def test_the_first_stage_lowers_the_auxiliary_losses_and_validates(adapter_directory):
    history = pd.read_csv(adapter_directory / "history.csv").set_index(["split", "step"])
    for name in ("name_attention", "prior", "divisors"):
        losses = history.loc["train", name].dropna()
        assert losses.iloc[-4:].mean() < 0.9 * losses.iloc[:4].mean()
    assert history.loc["validation", "score"].count() == 2


def test_both_objectives_start_from_the_same_weights_and_family(wide_overrides):
    histories = {
        objective: pd.read_csv(
            train("wide", wide_overrides | {"objective": objective}) / "history.csv"
        ).query("split == 'train'")
        for objective in ("task-only", "lqet")
    }
    task_only, lqet = histories.values()
    assert task_only["task"].iloc[0] == pytest.approx(lqet["task"].iloc[0], abs=1e-3)
    assert task_only["invariance"].isna().all()
    for history in histories.values():
        assert history["loss"].iloc[-1] < history["loss"].iloc[0]


def test_refinement_continues_from_the_first_stage(overrides, adapter_directory):
    changes = {"narrow.start": str(adapter_directory), "optimiser.updates": 3}
    refined = pd.read_csv(train("refinement", overrides | changes) / "history.csv")
    first_stage = pd.read_csv(adapter_directory / "history.csv")
    for name in ("divisors", "prior"):  # the second is read by a refitted probe
        assert refined[name].iloc[0] < 0.9 * first_stage[name].iloc[0]


def test_interrupted_run_resumes_to_identical_weights(overrides, adapter_directory):
    completed_counts = []

    def interrupt_after_update_16(stage, completed, total):
        if completed == 16:
            raise KeyboardInterrupt

    def record_progress(stage, completed, total):
        completed_counts.append(completed)

    with pytest.raises(KeyboardInterrupt):
        train("arithmetic", overrides, out="interrupted", progress=interrupt_after_update_16)
    train("arithmetic", overrides, out="interrupted", progress=record_progress)
    assert completed_counts[0] == 14
    for name in ("adapter_model.safetensors", "history.csv"):
        assert Path("interrupted", name).read_bytes() == (adapter_directory / name).read_bytes()


def test_train_command_plots_the_losses_of_a_finished_run(overrides, adapter_directory, relayloop):
    shutil.copytree(adapter_directory, "finished")
    options = []
    for key, value in overrides.items():
        options += ["--set", f"{key}={value}"]
    result = relayloop("train", "arithmetic", "--out", "finished", *options)
    assert result.returncode == 0, result.stderr
    assert Path("finished/losses.png").exists()


def test_adapter_rejects_other_readouts_and_quantized_weights(adapter_directory):
    with pytest.raises(InputError, match="only scores"):
        load_scorer(adapter=adapter_directory, readout="choice")
    with pytest.raises(InputError, match="needs unquantised weights"):
        load_scorer(adapter=adapter_directory, dtype="nf4")


@pytest.mark.parametrize(
    ("invalid_overrides", "expected_message"),
    [
        ({"objective": "lqet"}, "requires narrow.start"),
        ({"objective": "reading"}, "cannot train on the `reading` objective"),
        ({"model.dtype": "bfloat16"}, "must be float32 .* got bfloat16"),
        ({"lora.rank": 8}, "only `save_as`"),
        ({"narrow.frozen_layers": 3}, "take 9 layers, and the base has 7"),
        ({"narrow.width": 64}, "must be 15 to 42"),
        ({"data.max_length": 100}, "never truncated"),
    ],
)
def test_invalid_config_error_names_the_cause(overrides, invalid_overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        train("arithmetic", overrides | invalid_overrides)


@pytest.mark.parametrize(
    ("invalid_overrides", "expected_message"),
    [
        ({"narrow.width": 30}, "it has narrow.width=24"),
        ({"narrow.start": "bundled:lqet"}, "not the output of `relayloop train arithmetic`"),
    ],
)
def test_unsuitable_initial_weights_are_rejected(
    wide_overrides, invalid_overrides, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        train("wide", wide_overrides | invalid_overrides)


def test_arithmetic_objective_requires_the_narrow_table():
    with pytest.raises(InputError, match=r"requires a \[narrow\] table"):
        load_config("cpu", {"objective": "arithmetic"})


def test_base_model_of_another_architecture_is_rejected(overrides, tiny):
    with pytest.raises(InputError, match="SmolLM2's shape"):
        train("arithmetic", overrides | {"model.name": str(tiny("gpt2"))})


def test_adapter_does_not_modify_a_shared_base_model(overrides, adapter_directory):
    base_name = overrides["model.name"]
    specs = {
        "narrow": create_model_spec(base_name, adapter=adapter_directory),
        "base": create_model_spec(base_name),
    }
    shared_scorers = load_scorers(specs, cache=False)
    for name, spec in specs.items():
        isolated_scorer = load_scorers({name: spec}, cache=False)[name]
        expected = isolated_scorer.score(VIEWS)
        assert shared_scorers[name].score(VIEWS) == pytest.approx(expected, abs=1e-3)
