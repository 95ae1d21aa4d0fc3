"""Convert a Llama model with SmolLM's tokenizer to GGUF, so that llama.cpp has the same weights."""

import json
from pathlib import Path
from typing import Any

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def write_gguf(name: str, path: Path, dtype: str = "float32") -> Path:
    """Write a model as a GGUF file.

    Parameters
    ----------
    name
        The model's hub id or directory.
    path
        The file to write.
    dtype
        `float32` or `bfloat16`, for the weight matrices. Vectors are always float32.

    Returns
    -------
    Path
        `path`.
    """
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    writer = gguf.GGUFWriter(path, "llama")
    _add_hyperparameters(writer, model.config)
    _add_tokenizer(writer, AutoTokenizer.from_pretrained(name))
    _add_tensors(writer, model, dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_hyperparameters(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    token_ids = list(range(len(tokenizer)))
    control_ids = tokenizer.added_tokens_decoder
    token_types = [
        gguf.TokenType.CONTROL if token_id in control_ids else gguf.TokenType.NORMAL
        for token_id in token_ids
    ]
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(token_ids))
    writer.add_token_types(token_types)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_add_bos_token(value=False)
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_chat_template(tokenizer.chat_template)


def _add_tensors(writer: gguf.GGUFWriter, model: Any, dtype: str) -> None:
    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    for parameter_name, parameter in model.named_parameters():
        module_name = parameter_name.removesuffix(".weight")
        weight = parameter.detach()
        if module_name.endswith(("q_proj", "k_proj")):
            # llama.cpp's rotary embedding expects the two halves of each head to be interleaved.
            row_indices = torch.arange(len(weight)).view(-1, 2, model.config.head_dim // 2)
            weight = weight[row_indices.mT.flatten()]
        tensor_type = gguf.GGMLQuantizationType.F32
        if dtype == "bfloat16" and weight.ndim == 2:
            tensor_type = gguf.GGMLQuantizationType.BF16
        data = gguf.quantize(weight.numpy(), tensor_type)
        writer.add_tensor(f"{gguf_names[module_name]}.weight", data, raw_dtype=tensor_type)
