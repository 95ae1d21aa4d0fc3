"""Adapters that peft saved, with options that relayloop's own trainer never uses."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers

from relayloop.bench import InputError
from relayloop.models import load_scorer, load_scorers, score_prompts
from relayloop.models.adapters import attach
from relayloop.models.adapters.card import CONFIG_FILE, find_adapter
from relayloop.models.adapters.lora import peft
from relayloop.models.local.nf4 import create_nf4_config
from relayloop.models.local.weights import load_backbone
from relayloop.models.resolution import compute_model_digests, create_model_spec
from tests.models.tiny_adapters import create_lora_config, save_random_adapter
from tests.tiny_models import (
    compute_reference_log_odds,
    compute_reference_scores,
    create_tokenizer,
    load_reference_model,
    render_prompts,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PROMPTS = render_prompts()[:4]
TEMPLATE = "<s>Question: {{ messages[0].content }}<end>Reply:\n"


def encode_text(text):
    return create_tokenizer().encode(text, add_special_tokens=False)


def edit_config(adapter, **values):
    path = Path(adapter, CONFIG_FILE)
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def assert_matches_peft(scorer, base, adapter):
    expected = compute_reference_scores(base, PROMPTS, adapter=adapter)
    assert score_prompts(scorer, PROMPTS) == pytest.approx(expected, abs=1e-4)


@pytest.fixture
def adapter(tiny):
    return save_random_adapter(tiny(), "adapter", create_lora_config())


CONFIG_FACTORIES = {
    "pissa": lambda: create_lora_config(init_lora_weights="pissa"),
    "olora": lambda: create_lora_config(init_lora_weights="olora"),
    "biases": lambda: create_lora_config(bias="all"),
    "lora-bias": lambda: create_lora_config(lora_bias=True),
    "alora": lambda: create_lora_config(alora_invocation_tokens=encode_text("assistant")),
    "replication": lambda: create_lora_config(layer_replication=[(0, 2), (1, 2)]),
    "saved-modules": lambda: create_lora_config(modules_to_save=["lm_head", "model.norm"]),
    "parameters": lambda: create_lora_config([], target_parameters=["mlp.up_proj.weight"]),
    "ia3": lambda: peft.IA3Config(task_type="CAUSAL_LM"),
    "prefix-tuning": lambda: peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
}


@pytest.mark.parametrize("kind", CONFIG_FACTORIES)
def test_an_adapter_matches_peft_and_changes_no_other_model_on_its_base(tiny, kind):
    architecture = "llama" if kind == "replication" else "qwen2"  # Qwen2's projections have biases
    base = tiny(architecture)
    adapters = {
        "before": save_random_adapter(base, "before", create_lora_config(), seed=1),
        "tested": save_random_adapter(base, "tested", CONFIG_FACTORIES[kind]()),
        "base": None,
    }
    specs = {name: create_model_spec(base, adapter=path) for name, path in adapters.items()}
    for name, scorer in load_scorers(specs, cache=False).items():
        assert_matches_peft(scorer, base, adapters[name])
    assert_matches_peft(load_scorer(base, adapter="tested", cache=False), base, "tested")


def test_an_adapter_that_depends_on_unsaved_random_draws_is_rejected(tiny):
    save_random_adapter(tiny(), "adapter", create_lora_config(init_lora_weights="pissa_niter_4"))
    with pytest.raises(InputError, match=r"differ on each load.*pissa_niter_4"):
        load_scorer(adapter="adapter")


def test_loading_leaves_the_random_generator_unchanged(adapter):
    state = torch.get_rng_state()
    load_scorer(adapter=adapter)
    assert torch.equal(torch.get_rng_state(), state)


def test_alora_that_the_reference_prompt_does_not_invoke_warns_and_matches_peft(tiny):
    config = create_lora_config(alora_invocation_tokens=encode_text(" package"))
    save_random_adapter(tiny(), "adapter", config)
    with pytest.warns(UserWarning, match="inactive in any prompt without"):
        scorer = load_scorer(adapter="adapter")
    assert_matches_peft(scorer, tiny(), "adapter")
    assert score_prompts(scorer, PROMPTS) != pytest.approx(
        compute_reference_scores(tiny(), PROMPTS), abs=1e-2
    )


def test_a_wrong_merge_falls_back_to_plain_peft(tiny, monkeypatch):
    monkeypatch.setattr(attach, "Counter", lambda weight_ids: Counter())  # no weight looks shared
    save_random_adapter(tiny(), "adapter", CONFIG_FACTORIES["replication"]())
    assert_matches_peft(load_scorer(adapter="adapter"), tiny(), "adapter")


@pytest.mark.parametrize("saved_as", ["tokenizer", "template", "config"])
def test_a_chat_template_that_is_saved_with_an_adapter_applies_to_it_alone(tiny, adapter, saved_as):
    specs = {"adapted": create_model_spec(None, adapter=adapter), "base": create_model_spec(tiny())}
    original_digests = compute_model_digests(specs["adapted"])
    tokenizer = create_tokenizer(TEMPLATE)
    if saved_as == "tokenizer":
        tokenizer.save_pretrained(adapter)
    elif saved_as == "template":
        Path(adapter, "chat_template.jinja").write_text(TEMPLATE)
    else:
        Path(adapter, "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    model = peft.PeftModel.from_pretrained(load_reference_model(tiny()), adapter)
    expected = compute_reference_log_odds(model, tokenizer, PROMPTS).tolist()
    scorers = load_scorers(specs)
    assert score_prompts(scorers["adapted"], PROMPTS) == pytest.approx(expected, abs=1e-4)
    assert_matches_peft(scorers["base"], tiny(), None)
    assert compute_model_digests(specs["adapted"]) != original_digests
    assert len(scorers["adapted"].describe()["adapter_tokenizer_hash"]) == 64


@pytest.mark.parametrize(
    ("base_name", "dtype", "expected_name", "expected_revision"),
    [
        ("owner/model", None, "owner/model", "v2"),
        ("owner/model-bnb-4bit", None, "owner/model-bnb-4bit", "v2"),
        ("owner/model-unsloth-bnb-4bit", "float32", "owner/model", None),
    ],
)
def test_an_adapter_without_a_card_implies_its_base(
    adapter, base_name, dtype, expected_name, expected_revision
):
    edit_config(adapter, base_model_name_or_path=base_name, revision="v2")
    spec = create_model_spec(None, adapter=adapter, dtype=dtype)
    assert (spec.name, spec.revision) == (expected_name, expected_revision)


@pytest.mark.parametrize(
    ("base_name", "message"),
    [(None, "does not name its base"), ("/absent/base", "'/absent/base', which does not exist")],
)
def test_an_unknown_base_is_rejected(adapter, base_name, message):
    edit_config(adapter, base_model_name_or_path=base_name)
    with pytest.raises(InputError, match=message):
        load_scorer(adapter=adapter)


@pytest.fixture
def hub(tiny, monkeypatch):
    """Serves the tiny Llama as `maker/tiny`, and its NF4 copy as `copier/tiny-bnb-4bit`."""
    quantized_model = transformers.AutoModelForCausalLM.from_pretrained(
        tiny(), quantization_config=create_nf4_config(torch.bfloat16), dtype=torch.bfloat16
    )
    quantized_model.save_pretrained("quantized")
    create_tokenizer().save_pretrained("quantized")
    directories = {"maker/tiny": tiny(), "copier/tiny-bnb-4bit": Path("quantized").resolve()}
    monkeypatch.setattr(
        "relayloop.models.hub._download_snapshot", lambda name, *_: directories[name]
    )


def test_an_adapter_of_a_4_bit_copy_loads_on_that_copy_or_on_its_original(adapter, hub):
    edit_config(adapter, base_model_name_or_path="copier/tiny-bnb-4bit")
    model = peft.PeftModel.from_pretrained(
        transformers.AutoModelForCausalLM.from_pretrained("quantized"), adapter
    )
    with torch.no_grad():
        expected = compute_reference_log_odds(model, create_tokenizer(), PROMPTS).tolist()
    specs = {
        "copy": create_model_spec(None, adapter=adapter),
        "copy alone": create_model_spec("copier/tiny-bnb-4bit"),
        "original": create_model_spec("maker/tiny", adapter=adapter),
    }
    scorers = load_scorers(specs)
    scores = score_prompts(scorers["copy"], PROMPTS)
    assert scores == pytest.approx(expected, abs=0.1)  # bfloat16 rounding
    assert scores == pytest.approx(score_prompts(scorers["original"], PROMPTS), abs=1e-3)
    assert scores != pytest.approx(score_prompts(scorers["copy alone"], PROMPTS), abs=0.1)
    description = scorers["copy"].describe()
    assert (description["name"], description["precision"]) == ("copier/tiny-bnb-4bit", "nf4")
    assert "only quantised" in description["precision_noise"]["not_measured"]
    edit_config(adapter, base_model_name_or_path="copier/other-bnb-4bit")
    with pytest.raises(InputError, match="was trained on the base model"):
        load_scorer("maker/tiny", adapter=adapter)


def test_an_adapter_in_a_model_directory_is_applied_once_and_recorded(tiny, adapter):
    shutil.copytree(tiny(), "model")
    shutil.copytree(adapter, "model", dirs_exist_ok=True)
    for scorer in (load_scorer("model"), load_scorer(adapter="model", cache=False)):
        assert_matches_peft(scorer, tiny(), adapter)
        description = scorer.describe()
        assert Path(description["adapter"]).name == "model"
        assert description["adapter_hash"] == find_adapter(adapter).compute_digest()
    with pytest.raises(InputError, match="already holds an adapter"):
        load_scorer("model", adapter=adapter)
    with pytest.raises(InputError, match="holds an adapter"):
        load_backbone("model", None, "float32", "cpu")  # as the trainer does
    with pytest.raises(InputError, match="give it as `adapter`"):
        load_scorer(adapter)
