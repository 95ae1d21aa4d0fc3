"""Small random models of real architectures, and reference scores from plain transformers."""

from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from relayloop.bench import draw_families, render

SMOLLM2_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT_TEMPLATE = (
    "<s>user\n{{ messages[0].content }}<end>{% if add_generation_prompt %}assistant\n{% endif %}"
)

_SMALL_CONFIG = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "initializer_range": 0.15,  # so that a wrong mask changes scores by more than any tolerance
}
_SIX_HEAD_CONFIG = {"hidden_size": 96, "num_attention_heads": 6, "num_key_value_heads": 3}
_LONGROPE_PARAMETERS = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0] * 8,
    "long_factor": [4.0] * 8,
    "original_max_position_embeddings": 170,
}
ARCHITECTURES = {
    "llama": ("llama", _SMALL_CONFIG),
    "other-llama": ("llama", _SMALL_CONFIG),
    "qwen3": ("qwen3", _SMALL_CONFIG | {"head_dim": 16}),
    "phi3": ("phi3", _SMALL_CONFIG | {"sliding_window": 262144}),
    "longrope": (
        "phi3",
        _SMALL_CONFIG
        | {"rope_parameters": _LONGROPE_PARAMETERS, "original_max_position_embeddings": 170},
    ),
    "gemma2": (
        "gemma2",
        _SMALL_CONFIG
        | {"head_dim": 16, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 1.0},
    ),
    "sliding": ("mistral", _SMALL_CONFIG | {"sliding_window": 170}),
    "granite": ("granite", _SMALL_CONFIG | {"logits_scaling": 4.0}),
    "cohere": ("cohere", _SMALL_CONFIG | {"logit_scale": 0.25}),
    "phi2": ("phi", _SMALL_CONFIG),
    "gpt2": ("gpt2", {"n_embd": 64, "n_layer": 2, "n_head": 4, "initializer_range": 0.15}),
    "mamba": ("mamba", {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4}),
    "convolution": ("lfm2", _SMALL_CONFIG | {"layer_types": ["conv", "full_attention"]}),
    "alibi": ("bloom", {"hidden_size": 64, "n_layer": 2, "n_head": 4, "initializer_range": 0.15}),
    "qwen2": ("qwen2", _SMALL_CONFIG),
    "deep-llama": ("llama", _SMALL_CONFIG | {"num_hidden_layers": 7} | _SIX_HEAD_CONFIG),
}


def render_prompts(family_count=1, split="validation"):
    families = draw_families(split, family_count)
    return [render(view) for family in families for view in family.views().values()]


@cache
def _train_tokenizer_json():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<s>", "<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(
        render_prompts(30, "train") + ["YES", "NO", "Yes", "No"] * 500, trainer
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    return tokenizer.to_str()


def create_tokenizer(template=CHAT_TEMPLATE):
    """Return a tokenizer that adds its own BOS token, as Llama's does."""
    backend = Tokenizer.from_str(_train_tokenizer_json())
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="<end>", chat_template=template
    )


def save_tiny_model(architecture, directory):
    model_type, options = ARCHITECTURES[architecture]
    model_tokenizer = create_tokenizer()
    special_ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    torch.manual_seed(list(ARCHITECTURES).index(architecture))
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(model_tokenizer), **special_ids, **options
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        # These are initialised to 0 or 1, so a bug that skips them would not change a score.
        if name.endswith(("bias", "norm.weight")):
            weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(directory)
    model_tokenizer.save_pretrained(directory)
    return directory


def load_reference_model(name):
    return transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )


def compute_reference_log_odds(model, model_tokenizer, texts, labels=("YES", "NO")):
    """Score one prompt at a time through the full head, without relayloop's code."""
    [yes_id], [no_id] = (
        model_tokenizer.encode(label, add_special_tokens=False) for label in labels
    )
    scores = []
    for text in texts:
        messages = [{"role": "user", "content": text}]
        encoding = model_tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        logits = model(input_ids=encoding["input_ids"]).logits[0, -1]
        scores.append(logits[yes_id] - logits[no_id])
    return torch.stack(scores)


@torch.no_grad()
def compute_reference_scores(name, texts, labels=("YES", "NO"), adapter=None):
    model = load_reference_model(name)
    if adapter:
        from relayloop.models.adapters.lora import peft

        model = peft.PeftModel.from_pretrained(model, adapter)
    model_tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return compute_reference_log_odds(model, model_tokenizer, texts, labels).tolist()
