"""Count the floating-point operations of a transformer's matrix multiplications."""

from typing import Any


def count_matmul_flops(row_count: int, input_size: int, output_size: int) -> int:
    """Return the operations of an `input_size` by `output_size` projection of `row_count` rows."""
    return 2 * row_count * input_size * output_size


def count_flops_per_token(config: Any) -> int:
    """Return the operations of all layers' projections of one token, for a transformers `config`.

    Attention scores and the output head are excluded.
    """
    # The query and output projections have equal sizes, and so have the key and value projections.
    attention_size = 2 * config.head_dim * (config.num_attention_heads + config.num_key_value_heads)
    mlp_size = 3 * config.intermediate_size  # the gate, up and down projections
    layer_flops = count_matmul_flops(1, config.hidden_size, attention_size + mlp_size)
    return config.num_hidden_layers * layer_flops
